"""A file's normals at its full resolution, by the rules of `decompose_cloud`."""

from typing import Any

import torch
from torch import Tensor

import pointops
from pointops.io import ScanFile
from pointops.models.base.arguments import as_tensor
from pointops.models.base.chunks import Stream
from pointops.models.base.planes import has_position, unit_planes
from pointops.models.inputs.scans.lottery import draw, lots_of
from pointops.models.inputs.scans.normals import CONSISTENT, FACING_ORIGIN, describe_normals
from pointops.models.inputs.scans.sight import is_one_view
from pointops.models.inputs.scans.upright import as_up


def normals_of(scan: ScanFile, k: int, up: Any, device: torch.device) -> tuple[Tensor, str]:
    """(N, 3) normals, and how they were found. All face the scan's viewpoint, if it has one."""
    xyz = as_tensor(scan.xyz).to(device)
    up = None if (up := up or scan.up) is None else as_up(up)
    given = torch.zeros_like(xyz) if scan.normals is None else as_tensor(scan.normals).to(xyz)
    given = unit_planes(given.T).T.nan_to_num(0, 0, 0)
    present = has_position(xyz)
    has_normal = given.any(1) & present
    count, missing = int(has_normal.sum()), int((present & ~has_normal).sum())
    normals, side = given, "facing the viewpoint"
    if missing or not scan.have_signs:
        estimated = pointops.estimate_normals(xyz, min(k, len(xyz)), viewpoint=scan.viewpoint)
        if scan.viewpoint is None:
            side = FACING_ORIGIN if _is_seen_from_origin(xyz, present) else CONSISTENT
        if side == CONSISTENT:
            estimated = pointops.orient_normals(xyz, estimated, up=up)
        normals = given if scan.have_signs else _turned_toward(given, estimated)
        normals = normals.where(has_normal[:, None], estimated)
    if scan.viewpoint is not None and count:
        normals = _turned_toward(normals, as_tensor(scan.viewpoint).to(xyz) - xyz)
    return normals, describe_normals(count, missing, scan.have_signs, side)


def _turned_toward(normals: Tensor, directions: Tensor) -> Tensor:
    return normals.where(~((normals * directions).sum(1, keepdim=True) < 0), -normals)


def _is_seen_from_origin(xyz: Tensor, present: Tensor) -> bool:
    sample = draw(lots_of(xyz.T), present & xyz.any(1), Stream(len(xyz), xyz.device))
    return sample is None or is_one_view(sample.of(xyz), None, is_stated=False)
