"""The views of a scene as one labelled cloud, as a scanner would make it."""

import cv2
import numpy as np

from pointops.models.data.darkroom.developing import Shot, develop
from pointops.models.data.darkroom.looks import random_look
from pointops.models.data.darkroom.views import View, decode_normals

_EXPOSURE_DRIFT = 0.04  # between the frames of a scan
_FARTHEST = 4  # median depths: beyond that, points are too sparse to be part of a scan


def fuse(
    views: list[View],
    rng: np.random.Generator,
    *,
    sensors: float = 0.5,
    heading: float | None = None,
) -> tuple[np.ndarray, np.ndarray, Shot]:
    """Points, true normals and a photo, with the views one below another and under one look.

    They are in a world whose y points down, turned about it by `heading` radians or at random.
    A point that was not measured is NaN. With chance `sensors`, all depth is a sensor's.
    """
    look = random_look(views[0], rng)
    heading = rng.uniform(0, 2 * np.pi) if heading is None else heading
    turn, _ = cv2.Rodrigues(np.array([0.0, heading, 0]))
    is_measured = rng.random() < sensors
    points, normals, shots = [], [], []
    for view in views:
        drifted = look._replace(lights=look.lights * rng.lognormal(0, _EXPOSURE_DRIFT))
        shot = develop(view, rng, drifted, sensors=is_measured)
        farthest = _FARTHEST * np.median(view.depth[view.depth > 0]) if view.depth.any() else 0
        is_kept = (shot.depth > 0) & (view.depth > 0) & (shot.depth < farthest)
        pose = (turn @ view.pose[:3]).astype(np.float32)
        to_world, eye = pose[:, :3].T, pose[:, 3]
        points.append(view.positions(np.where(is_kept, shot.depth, np.nan)) @ to_world + eye)
        normals.append(decode_normals(view.normals) @ to_world)
        shots.append(shot._replace(light=shot.light @ to_world))
    return np.vstack(points), np.vstack(normals), Shot(*map(np.vstack, zip(*shots, strict=True)))
