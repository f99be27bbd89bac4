"""Worse versions of a frame, to see how scores fall. Each is the same on every run."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from pointops import scale_intrinsics
from pointops.models.data.example import Example
from pointops.models.inputs.frame import default_intrinsics

_HOLES_ACROSS = 16


def _noisy(share: float, example: Example) -> Example:
    """Independent noise on each pixel, as a share of the depth's standard deviation."""
    assert example.depth is not None  # the frame itself has been scored
    depth = example.depth.astype(np.float32)
    measured = np.isfinite(depth) & (depth > 0) & example.mask
    noise = np.random.default_rng(0).normal(0, share * depth[measured].std(), depth.shape)
    return example._replace(depth=np.where(measured, depth + noise, 0))


def _with_holes(share: float, example: Example) -> Example:
    assert example.depth is not None
    coarse = np.random.default_rng(0).random((_HOLES_ACROSS, _HOLES_ACROSS))
    field = cv2.resize(coarse, example.mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
    kept = field >= np.quantile(field[example.mask], share)
    return example._replace(depth=np.where(kept, example.depth, 0))


def _thinned(stride: int, example: Example) -> Example:
    """The pixels that are kept are the ones scored."""
    camera = example.intrinsics
    camera = default_intrinsics(*example.mask.shape).numpy() if camera is None else camera
    kept = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    parts = example._replace(intrinsics=None)._asdict()
    thinned = example._replace(**{key: x[kept] for key, x in parts.items() if x is not None})
    return thinned._replace(intrinsics=scale_intrinsics(camera, 1 / stride).numpy())


DEPTH_FAULTS: dict[str, Callable[[Example], Example]] = {
    "depth noise 2 %": partial(_noisy, 0.02),
    "depth noise 10 %": partial(_noisy, 0.1),
    "holes 25 %": partial(_with_holes, 0.25),
    "holes 75 %": partial(_with_holes, 0.75),
}
THINNINGS: dict[str, Callable[[Example], Example]] = {
    "1/9 of the points": partial(_thinned, 3),
    "1/49 of the points": partial(_thinned, 7),
}
