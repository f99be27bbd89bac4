"""From what a depth file holds to depth, at the image's size."""

from typing import Literal

import cv2
import numpy as np

from pointops.depth import is_measured
from pointops.errors import InputError
from pointops.io.intrinsics import Camera

DepthKind = Literal["depth", "disparity", "inverse", "relative"]
DEPTH_RANGE = 4.0  # far over near: typical of a room
_BEYOND_FAR_END = 4  # the furthest that any pixel is put, as a multiple of the far end
_EDGE = 0.1  # a relative step in depth that interpolation must not bridge


def as_depth(
    values: np.ndarray, kind: DepthKind, camera: Camera | None, depth_range: float
) -> np.ndarray:
    if kind == "depth":
        return values
    if kind == "relative":
        return depth_from_relative(values, depth_range)
    scale, offset = 1.0, 0.0
    if kind == "disparity" and camera and camera.stereo:
        baseline, offset = camera.stereo
        scale = camera.matrix[0, 0] * baseline
    disparity = np.where(is_measured(values), values + np.float32(offset), np.inf)
    return (scale / disparity).astype(np.float32)


def depth_from_relative(inverse: np.ndarray, depth_range: float = DEPTH_RANGE) -> np.ndarray:
    """Depth from inverse depth whose scale and shift are unknown, as monocular models give it.

    Any shift keeps planes flat. It is set so that the far end of the scene is `depth_range` times
    as far away as the near end, which lies at 1.
    """
    if not 1 < depth_range < np.inf:
        raise InputError(f"the depth range must be above 1, got {depth_range}")
    known = np.isfinite(inverse)
    far, near = np.quantile(inverse[known], [0.02, 0.98]) if known.any() else (0, 0)
    span = near - far if near > far else 1
    level = (inverse.astype(np.float32) - near) / span  # 0 at the near end, and -1 at the far end
    inverse = np.maximum(1 + level * (1 - 1 / depth_range), 1 / (_BEYOND_FAR_END * depth_range))
    return np.where(known, 1 / inverse, 0).astype(np.float32)


def resized_depth(depth: np.ndarray, height: int, width: int) -> np.ndarray:
    """Linear in inverse depth, which keeps planes flat, but never across an edge or a hole."""
    inverse = (1 / np.where(is_measured(depth), depth, np.inf)).astype(np.float32)
    nearest, linear = (
        cv2.resize(inverse, (width, height), interpolation=method)
        for method in (cv2.INTER_NEAREST_EXACT, cv2.INTER_LINEAR)
    )
    high, low = (spread(inverse, np.ones((3, 3), np.uint8)) for spread in (cv2.dilate, cv2.erode))
    even = (high - low <= _EDGE * low).astype(np.uint8)
    is_even = cv2.resize(even, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    resized = np.where(is_even, linear, nearest)
    return 1 / np.where(nearest > 0, resized, np.inf)
