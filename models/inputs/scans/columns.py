"""A user's cloud as it was given."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pointops import InputError
from pointops.io import ScanFile
from pointops.models.base.arguments import as_tensor


class Columns(NamedTuple):
    """(N, 3) arrays or tensors, which are read only a chunk at a time."""

    xyz: Any
    color: Any  # floats, or whole numbers of 8 or 16 bits
    normals: Any = None  # those that are zero or not finite are estimated
    have_signs: bool = True  # a splat's axes have none


def split_columns(points: Any, normals: Any) -> Columns:
    points = points if isinstance(points, Tensor) else np.asarray(points)
    dtype = as_tensor(points[:0] if points.ndim else points).dtype
    if points.ndim != 2 or points.shape[1] != 6 or not dtype.is_floating_point:
        raise InputError(
            "points must be floating-point (N, 6) rows of x, y, z, r, g, b, "
            f"got {tuple(points.shape)} {dtype}"
        )
    return Columns(points[:, :3], points[:, 3:], _checked(normals, len(points)))


def columns_of(scan: ScanFile, normals: Any) -> Columns:
    if scan.rgb is None:
        raise InputError(f"{scan.path}: has no colours; `pointops normals` needs only positions")
    if normals is None:
        return Columns(scan.xyz, scan.rgb, scan.normals, scan.have_signs)
    return Columns(scan.xyz, scan.rgb, _checked(normals, len(scan.xyz)))


def _checked(normals: Any, count: int) -> Any:
    if normals is not None:
        normals = normals if isinstance(normals, Tensor) else np.asarray(normals)
        if tuple(normals.shape) != (count, 3):
            raise InputError(f"normals must be {(count, 3)}, got {tuple(normals.shape)}")
    return normals
