"""The colour and the smooth normal of a surface where a camera's ray meets it."""

from typing import NamedTuple

import cv2
import numpy as np

from pointops.models.data.darkroom.colors import ALBEDO_RANGE
from pointops.models.data.darkroom.numbers import dot, unit
from pointops.models.data.world.scenery.parts import Part
from pointops.models.data.world.transport.geometry import Hits

_CREASE = 0.8  # a smooth normal with a lower cosine to its triangle's belongs to an edge
_ROW = 256  # OpenCV looks up rows of places, and limits their length and number


class Surfaces(NamedTuple):
    colors: np.ndarray
    normals: np.ndarray
    bumped: np.ndarray  # the normals that light sees


def describe(parts: list[Part], hits: Hits, footprints: np.ndarray) -> Surfaces:
    """`footprints` are the widths of the surface that the rays stand for."""
    colors, normals, bumped = (np.empty_like(hits.points) for _ in Surfaces._fields)
    order = np.argsort(hits.parts, kind="stable")
    numbers, starts = np.unique(hits.parts[order], return_index=True)
    for number, rows in zip(numbers, np.split(order, starts)[1:], strict=True):
        mesh, material, uvs, _ = parts[number]
        points, facing = hits.points.take(rows, 1).T, hits.normals.take(rows, 1).T
        corners, weights = mesh.triangles.take(hits.triangles[rows], 0), hits.weights.take(rows, 0)
        if mesh.smooth:
            smooth = unit(_interpolated(mesh.vertex_normals(), corners, weights))
            agreement = dot(smooth, facing)[:, None]
            facing = np.where(np.abs(agreement) > _CREASE, smooth * np.sign(agreement), facing)

        color = material.color[None]
        if material.picture is not None:
            if uvs is None or material.tile:
                tile = material.tile or 1
                places = _projected(points, facing) / tile
            else:
                tile = np.ptp(mesh.vertices, axis=0).max() / max(np.ptp(uvs, axis=0).max(), 1e-6)
                places = _interpolated(uvs, corners, weights)
            color = _sampled(material.picture, places, footprints[rows] / tile)
        if material.pattern:
            color = color * material.pattern(points, facing)
        colors[:, rows], normals[:, rows] = color.T, facing.T
        bumped[:, rows] = (material.relief(points, facing) if material.relief else facing).T
    return Surfaces(colors.clip(*ALBEDO_RANGE), normals, bumped)


def _interpolated(values: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    first, second, third = values.astype(np.float32).take(corners.T, 0)
    return first + weights[:, :1] * (second - first) + weights[:, 1:] * (third - first)


def _projected(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Places on whichever side of a box is nearest to the surface's slope."""
    x, y, z = points.T
    toward_x, toward_y, toward_z = np.abs(normals.T)
    is_level = toward_y > np.maximum(toward_x, toward_z)
    is_side = ~is_level & (toward_x > toward_z + 0.01)
    return np.stack([np.where(is_side, z, x), np.where(is_level, -z, y)], 1)


def _sampled(picture: np.ndarray, places: np.ndarray, footprints: np.ndarray) -> np.ndarray:
    """The repeated picture, from a copy that is halved until its pixels fit the footprints."""
    exact_levels = np.log2(np.maximum(footprints * len(picture), 1))
    dither = np.arange(len(places)) * 0.618 % 1
    levels = np.minimum(exact_levels + dither, np.log2(min(picture.shape[:2]))).astype(int)
    places = (places - np.floor(places)).astype(np.float32)
    colors = np.empty((len(places), 3), np.float32)
    for level in range(levels.max() + 1):
        height, width = picture.shape[:2]
        if level:
            height, width = height // 2, width // 2
            picture = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        rows = np.flatnonzero(levels == level)
        u, v = (np.resize(axis[rows], (len(rows) // _ROW + 1, _ROW)) for axis in places.T)
        x, y = u * width - 0.5, (1 - v) * height - 0.5
        found = cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        colors[rows] = found.reshape(-1, 3)[: len(rows)]
    return colors
