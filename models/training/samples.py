"""A window of a labelled photo, as a training step takes it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointops.models.base.planes import planes_of_image
from pointops.models.data.darkroom.numbers import log_uniform
from pointops.models.data.darkroom.zooming import Window

_WHOLE = 0.5  # the share of windows that are as large as can be
_CLOSEST = 1.7  # the strongest zoom
_METER_STEP = 29  # between the pixels that set the exposure
_MIRRORED = [0, 6, 12]  # the planes of a sample that hold the x of a vector


class Sample(NamedTuple):
    """(H, W, ...) arrays, which count inside `mask`. Colour and positions are prepared."""

    xyz: np.ndarray
    color: np.ndarray
    normals: np.ndarray
    albedo: np.ndarray
    light: np.ndarray  # zero if unknown
    mask: np.ndarray
    weight: np.ndarray  # of the albedo's error


def random_window(shown: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> Window:
    """Anywhere in a whole frame. Around a masked object, about as large as its box."""
    whole, shape = np.array(shown.shape), np.array(size)
    largest = (whole / shape).min()
    if shown.all():
        scale = largest if rng.random() < _WHOLE else largest / log_uniform(rng, 1, _CLOSEST)
        extent = np.minimum(shape * scale, whole).round().clip(1).astype(int)
        start = rng.integers(whole - extent + 1)
    else:
        spans = [np.flatnonzero(shown.any(axis))[[0, -1]] + [0, 1] for axis in (1, 0)]
        scale = np.sqrt(np.diff(spans).prod() / shape.prod()) * log_uniform(rng, 0.85, 1.3)
        extent = (shape * min(scale, largest)).round().clip(1).astype(int)
        start = (np.mean(spans, 1) - extent * rng.normal(0.5, 0.04, 2)).clip(0, whole - extent)
    rows, columns = map(slice, start.astype(int), start.astype(int) + extent)
    return Window(rows, columns, size)


def placed_in(window: Window, xyz: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """A window's positions, as `prepare` would give them for it alone."""
    if not shown.all():
        return xyz
    middle = np.tile(xyz[::8, ::8].mean((0, 1)), (xyz.shape[1], 1))  # NumPy is slow on rows of 3
    return (xyz - middle) * float(shown.shape[1] / (window.columns.stop - window.columns.start))


def exposed(color: np.ndarray, mask: np.ndarray, level: float) -> np.ndarray:
    """About what `Meter` does, in a fraction of its time."""
    grey = np.sort(metered(color, mask).mean(1))
    grey = grey[grey > 1e-3] if grey[-1] > 1e-3 else grey + 1e-3
    return color * np.float32(level / grey[: max(int(0.95 * len(grey)), 1)].mean())


def metered(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask) if mask.any() else np.arange(mask.size)
    return picture.reshape(mask.size, -1)[rows[::_METER_STEP]]


def planes_of(sample: Sample, is_mirrored: bool) -> Tensor:
    """(17, H, W), in the order of its fields, and zero outside its mask."""
    layers = (torch.from_numpy(np.atleast_3d(layer)).float() for layer in sample)
    planes = torch.cat([planes_of_image(layer) for layer in layers])
    if not sample.mask.all():
        planes *= torch.from_numpy(sample.mask).float()
    if is_mirrored:
        planes = planes.flip(2)
        planes[_MIRRORED] *= -1
    return planes
