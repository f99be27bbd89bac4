"""The vertices of a Gaussian-splat PLY file, as the 3D Gaussian Splatting trainer writes them."""

from typing import Any

import numpy as np

from pointops.io import clouds

_BASE_COLOR = ["f_dc_0", "f_dc_1", "f_dc_2"]
_LOG_SCALES = ["scale_0", "scale_1", "scale_2"]
_ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]  # w, x, y, z
_CONSTANT_HARMONIC = 0.28209479177387814
_FLAT = 1.5  # times the shortest axis; a rounder splat says nothing of a normal


def are_in(rows: np.ndarray) -> bool:
    return clouds.has(rows, _BASE_COLOR + _LOG_SCALES[:2] + _ROTATION)


def colors(rows: np.ndarray) -> np.ndarray:
    """sRGB, as the photos were. Faint splats often have values outside its range."""
    values = 0.5 + _CONSTANT_HARMONIC * clouds.columns_of(rows, _BASE_COLOR).astype(np.float32)
    return np.nan_to_num(values).clip(0, 1)


def shortest_axes(rows: np.ndarray) -> np.ndarray:
    """Two scales are a disc's, whose third axis has no length."""
    scales = np.full((len(rows), 3), -np.inf, np.float32)
    for index, name in enumerate(_LOG_SCALES[: 2 + clouds.has(rows, _LOG_SCALES)]):
        scales[:, index] = rows[name]
    axes = rotation_axes(*clouds.columns_of(rows, _ROTATION).astype(np.float32).T)
    shortest = np.stack(
        [np.choose(scales.argmin(1), parts) for parts in zip(*axes, strict=True)], 1
    )
    least, middle, _ = np.sort(scales, 1).T
    return np.where((middle - least > np.log(_FLAT))[:, None], shortest, 0)


def rotation_axes(w: Any, x: Any, y: Any, z: Any) -> list[tuple[Any, Any, Any]]:
    """Where a quaternion turns x, y and z, each times its squared length."""
    return [
        (w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z),
    ]


def repaint(records: np.ndarray, levels: np.ndarray) -> None:
    """What changes with the view is gloss and light, so those terms become zero."""
    for name, values in zip(_BASE_COLOR, levels.T, strict=True):
        records[name] = (values - 0.5) / _CONSTANT_HARMONIC
    for name in records.dtype.names or ():
        if name.startswith("f_rest_"):
            records[name] = 0
    if names := clouds.color_names(records):  # some writers add them for other viewers
        for name, values in zip(names, levels.T, strict=True):
            records[name] = np.rint(255 * values) if records.dtype[name].kind == "u" else values
