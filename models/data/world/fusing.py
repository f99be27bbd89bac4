"""The views of a scene as one labelled cloud, as a scanner would make it."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.render.shapes import rotation
from pointops.models.data.world.developing import develop
from pointops.models.data.world.looks import Look, random_look
from pointops.models.data.world.views import View, decode_normals

_EXPOSURE_DRIFT = 0.04  # between the frames of a scan
_FARTHEST = 4  # median depths: beyond that, points are too sparse to be part of a scan


class Cloud(NamedTuple):
    """(N, ...) arrays in a world whose y points down. The fields mean what a `Photo`'s do."""

    points: np.ndarray
    colors: np.ndarray  # uint8 sRGB
    normals: np.ndarray  # true, on the side that was seen
    mask: np.ndarray
    albedo: np.ndarray
    shading: np.ndarray
    light: np.ndarray
    view: np.ndarray  # the number of the view that each point is from


def fuse(
    views: list[View],
    rng: np.random.Generator,
    look: Look | None = None,
    *,
    sensors: float = 0.5,
    heading: float | None = None,
) -> Cloud:
    """All pixels with depth, under one look, turned about y by `heading` radians or at random.

    With chance `sensors`, the depth of every view is measured.
    """
    look = look or random_look(views[0], rng)
    turn = rotation(0, rng.uniform(0, 2 * np.pi) if heading is None else heading, 0)
    is_measured = rng.random() < sensors
    clouds = []
    for number, view in enumerate(views):
        drifted = look._replace(lights=look.lights * rng.lognormal(0, _EXPOSURE_DRIFT))
        photo = develop(view, rng, drifted, sensors=is_measured)
        farthest = _FARTHEST * np.median(view.depth[view.depth > 0])
        rows = np.flatnonzero((photo.depth > 0) & (view.depth > 0) & (photo.depth < farthest))
        pictures = [view.positions(photo.depth), decode_normals(view.normals), photo.light]
        pictures += [photo.image, photo.albedo, photo.shading]
        points, normals, light, colors, albedo, shading = (
            picture.reshape(-1, 3).take(rows, 0) for picture in pictures
        )
        pose = (turn @ view.pose[:3]).astype(np.float32)
        to_world, eye = pose[:, :3].T, pose[:, 3]
        cloud = Cloud(
            points=points @ to_world + eye,
            colors=colors,
            normals=normals @ to_world,
            mask=view.mask.take(rows),
            albedo=albedo,
            shading=shading,
            light=light @ to_world,
            view=np.full(len(rows), number),
        )
        clouds.append(cloud)
    return Cloud(*(np.concatenate(field) for field in zip(*clouds, strict=True)))
