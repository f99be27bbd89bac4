"""Measures of albedo on real scenes, most of which have no true albedo.

Each compares (H, W, 3) linear `albedos` with the linear `images` that they came from, so that
albedo = image scores 1.
"""

from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from pointops.models.evaluation import metrics

_BLUR, _LOG_FLOOR = 1.5, 0.01  # forgive noise and slight misalignment
_EDGE, _EDGE_SPREAD = 0.05, 0.2  # a step in log grey, and how much of it the lights may change
_LEAST_SHADOW = 0.3  # in log colour
_PATCH, _STRIDE = 7, 8  # in pixels, of the places that are followed through a sequence
_SAME_SURFACE = 0.02  # metres


class Posed(NamedTuple):
    depth: np.ndarray  # metres, or 0
    intrinsics: np.ndarray
    pose: np.ndarray  # 4x4, from the camera to the world


def albedo_error(
    albedo: np.ndarray, image: np.ndarray, truth: np.ndarray, mask: np.ndarray
) -> float:
    return metrics.mse(truth, albedo, mask) / metrics.mse(truth, image, mask)


def light_left(albedos: list[np.ndarray], images: list[np.ndarray], mask: np.ndarray) -> float:
    """The RMS change of log colour from one light to another, but for an even cast."""

    def change(pictures: list[np.ndarray]) -> float:
        logs = [_soft_log(picture)[mask] for picture in pictures]
        return float(np.sqrt(np.mean([np.var(a - b, axis=0) for a, b in combinations(logs, 2)])))

    return change(albedos) / change(images)


def texture_kept(albedos: list[np.ndarray], images: list[np.ndarray], mask: np.ndarray) -> float:
    """The share that the albedo has of those edges which every light shows alike."""

    def slopes(pictures: list[np.ndarray]) -> np.ndarray:
        return np.array([np.gradient(_soft_log(x).mean(-1)) for x in pictures])[..., mask]

    under_each_light = slopes(images)
    seen, kept = under_each_light.mean(0), slopes(albedos).mean(0)
    is_paint = (abs(seen) > _EDGE) & (np.ptp(under_each_light, axis=0) < _EDGE_SPREAD * abs(seen))
    return float(kept[is_paint] @ seen[is_paint] / (seen[is_paint] @ seen[is_paint]))


def shadow_left(
    albedo: np.ndarray, image: np.ndarray, lit: np.ndarray, shadowed: np.ndarray
) -> float | None:
    """Of the step in log colour between two masks on one material. None for a faint shadow."""
    left, cast = (x[lit].mean(0) - x[shadowed].mean(0) for x in map(_soft_log, (albedo, image)))
    return (
        float(np.linalg.norm(left) / np.linalg.norm(cast)) if cast.mean() > _LEAST_SHADOW else None
    )


def flicker(albedos: list[np.ndarray], images: list[np.ndarray], views: list[Posed]) -> float:
    """The typical change of a surface point's log grey from each frame to the next."""
    matches = [_matches(views[i], views[i + 1]) for i in range(len(views) - 1)]

    def change(pictures: list[np.ndarray]) -> float:
        greys = [np.log(cv2.blur(x.mean(-1), (_PATCH, _PATCH)) + 1e-3) for x in pictures]
        steps = (greys[i][here] - greys[i + 1][there] for i, (here, there) in enumerate(matches))
        return float(np.mean([np.median(abs(step)) for step in steps]))

    return change(albedos) / change(images)


def _soft_log(picture: np.ndarray) -> np.ndarray:
    soft = cv2.GaussianBlur(picture, (0, 0), _BLUR)
    return np.log(soft / soft.mean() + _LOG_FLOOR)


def _matches(first: Posed, second: Posed) -> tuple[tuple, tuple]:
    """The rows and columns at which both views see the same points."""
    height, width = first.depth.shape
    grid = np.mgrid[_STRIDE // 2 : height : _STRIDE, _STRIDE // 2 : width : _STRIDE]
    rows, columns = grid.reshape(2, -1)
    depth, ones = first.depth[rows, columns], np.ones(len(rows))
    points = np.linalg.inv(first.intrinsics) @ [columns, rows, ones] * depth
    moved = np.linalg.solve(second.pose, first.pose @ [*points, ones])[:3]
    x, y, z = second.intrinsics @ moved
    next_rows, next_columns = (
        np.rint(along / z.clip(1e-6)).clip(0, size - 1).astype(int)
        for along, size in zip((y, x), second.depth.shape, strict=True)
    )
    is_same = (depth > 0) & (abs(second.depth[next_rows, next_columns] - z) < _SAME_SURFACE)
    return (rows[is_same], columns[is_same]), (next_rows[is_same], next_columns[is_same])
