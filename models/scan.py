"""A user's coloured cloud, checked, and prepared as if a camera had seen it."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops.models.frame import as_tensor, as_triple, check_color_space
from pointops.models.preparation import Preparation, Prepared, expose, place
from pointops.models.pyramid import build_pyramid, interpolate
from pointops.models.statistics import sample_rows

_WIDEST_VIEW = 2.0  # the tangent of the angle from the axis that a camera can cover
_STRAYS = 0.01  # the share of points that may lie outside it
_NORMAL_CELL = 0.025  # in prepared units: normals come from means, whatever the cloud's density


class Scan(NamedTuple):
    xyz: Tensor  # as given
    color: Tensor  # linear
    present: Tensor
    sample: Tensor
    viewpoint: Tensor
    view: Tensor  # the rows are the axes of a camera that looks at the cloud


def as_scan(points: Any, color_space: str | None, viewpoint: Any, device: torch.device) -> Scan:
    points = as_tensor(points).to(device)
    if points.dim() != 2 or points.shape[1] != 6 or not points.is_floating_point():
        raise ValueError(
            "points must be floating-point (N, 6) rows of x, y, z, r, g, b, "
            f"got {tuple(points.shape)} {points.dtype}"
        )
    check_color_space(color_space, points.dtype)
    xyz = points[:, :3] if points.dtype == torch.float64 else points[:, :3].float()
    origin = as_triple([0, 0, 0] if viewpoint is None else viewpoint, "viewpoint", xyz)
    # Depth cameras store a hole as the camera's own position.
    present = xyz.isfinite().all(1) & (xyz != origin).any(1)
    if not present.any():
        raise ValueError("the cloud has no point with a finite position, other than the viewpoint")
    color = points[:, 3:].float().where(present[:, None], 0)
    if not color.isfinite().all():
        raise ValueError("the colours hold NaN or infinity; make those points' xyz NaN")
    if color_space == "srgb" and color.max() > 1.5:
        raise ValueError(f"sRGB colours run from 0 to 1, got {color.max():g}; divide them by 255")
    sample = sample_rows(present)
    view = _look_along(F.normalize(xyz[sample] - origin, eps=1e-30).mean(0))
    color = pointops.decode_srgb(color) if color_space == "srgb" else color
    return Scan(xyz, color, present, sample, origin, view)


def prepare_scan(scan: Scan, settings: Preparation) -> Prepared:
    """A cloud that fits in a camera's view is placed as a frame is."""
    xyz = ((scan.xyz - scan.viewpoint) @ scan.view.T).where(scan.present[:, None], torch.nan)
    nearest = xyz[:, :2].abs().amax(1) / _WIDEST_VIEW
    in_view = (xyz[:, 2] > nearest)[scan.sample].float().mean() > 1 - _STRAYS
    perspective = settings.perspective and bool(in_view)
    seen = xyz
    if perspective:
        seen = torch.cat([xyz[:, :2], xyz[:, 2].maximum(nearest).clamp(min=1e-30)[:, None]], 1)
    placed = place(seen, scan.sample, settings, perspective).float()
    color, gain = expose(scan.color, scan.sample, settings)
    normals = _smooth_normals(placed, xyz, settings.k).where(scan.present[:, None], 0)
    return Prepared(torch.cat([placed, color], 1), normals, xyz, gain, scan.sample, scan.present)


def _look_along(mean_direction: Tensor) -> Tensor:
    """The networks expect y to point down. A cloud ahead on z is taken to be in a camera's frame.

    One ahead on -z is in OpenGL's, and any other has z up.
    """
    x, y, z = mean_direction.tolist()
    if abs(z) > max(abs(x), abs(y), 0.5):
        return mean_direction.new_tensor([1, 1, 1] if z > 0 else [1, -1, -1]).diag()
    forward = F.normalize(mean_direction.new_tensor([x + 1e-9, y, z / 2]), dim=0)
    right = F.normalize(torch.linalg.cross(forward, forward.new_tensor([0, 0, 1])), dim=0)
    return torch.stack([right, torch.linalg.cross(forward, right), forward])


def _smooth_normals(placed: Tensor, xyz: Tensor, k: int) -> Tensor:
    offsets = torch.tensor([0, len(xyz)], device=xyz.device)
    rows = torch.cat([placed.to(xyz.dtype), xyz], 1)
    [cells] = build_pyramid(rows, offsets, _NORMAL_CELL, 1)
    normals = interpolate(cells, pointops.estimate_normals(cells.rows[:, 3:], k), rows, offsets)
    toward_camera = -F.normalize(xyz, eps=1e-30)  # decides where the cloud defines no plane
    return F.normalize(normals + 1e-6 * toward_camera).float()
