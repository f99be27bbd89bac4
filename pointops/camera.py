"""Pinhole intrinsics, in OpenCV's convention: integer coordinates are pixel centres."""

from typing import Any

import torch
from torch import Tensor

from pointops.arguments import as_values
from pointops.errors import InputError


def scale_intrinsics(intrinsics: Any, scale_x: float, scale_y: float | None = None) -> Tensor:
    """The (..., 3, 3) intrinsics of an image resized by these factors."""
    scale_y = scale_x if scale_y is None else scale_y
    matrix = intrinsics if isinstance(intrinsics, Tensor) else as_values(intrinsics, torch.float64)
    matrix = matrix if matrix.is_floating_point() else matrix.double()
    resize = [[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]]
    return matrix.new_tensor(resize) @ matrix


def check_intrinsics(intrinsics: Tensor) -> None:
    """Raises unless each matrix is a pinhole camera's. Matrices on a GPU are taken on trust."""
    if not intrinsics.is_cpu:
        return
    for entries in intrinsics.reshape(-1, 9).tolist():
        fx, _, _, below, fy, _, *last_row = entries
        if below != 0 or last_row != [0, 0, 1]:
            hint = "; this one looks transposed" if entries[2] == entries[5] == 0 else ""
            raise InputError(f"intrinsics must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]]{hint}")
        if not (fx > 0 and fy > 0 and abs(sum(entries)) < float("inf")):
            raise InputError(f"intrinsics must be finite with fx, fy > 0, got fx={fx}, fy={fy}")
