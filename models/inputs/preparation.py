"""The one path from a frame to a network's input, in training and in inference."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

import pointops
from pointops.models.base.color import is_lit
from pointops.models.base.devices import may_hold
from pointops.models.base.planes import planes_of_image, transposed
from pointops.models.base.statistics import sample_lit_rows, sample_rows, trimmed_mean
from pointops.models.base.validation import within
from pointops.models.inputs.background import Backdrop
from pointops.models.inputs.exposure import Exposure, Meter
from pointops.models.inputs.frame import DepthFrame
from pointops.models.inputs.surface import SurfaceSettings, recover_surface


@dataclass(frozen=True)
class Preparation(SurfaceSettings, Exposure):
    """What a network's inputs look like. Checkpoints record it."""

    radius: float = within(0.01, 100, 0.6)  # typical distance from the cloud's centre
    position_limit: float = within(0.01, 1e4, 2.5)
    # Positions as x / z, y / z and half of log z, so that a voxel spans as many pixels far away as
    # it does nearby. The radius then counts the first two alone.
    perspective: bool = False


class Prepared(NamedTuple):
    """A row for each pixel, in the camera's frame."""

    points: Tensor  # (N, 6) for the network, with NaN for xyz outside the mask and on a backdrop
    normals: Tensor
    positions: Tensor  # xyz in the input's unit, or zero
    meter: Meter
    sample: Tensor  # rows spread evenly over what the exposure is for
    valid: Tensor  # (H, W): measured, and inside the mask
    on_backdrop: Tensor  # (H, W)


def prepare_frame(frame: DepthFrame, settings: Preparation) -> Prepared:
    raw = pointops.backproject(frame.depth, frame.intrinsics, frame.rgb, linearize=frame.is_srgb)
    measured, color = planes_of_image(raw).split(3)
    _, _, depth = measured
    mask = torch.ones_like(depth, dtype=torch.bool) if frame.mask is None else frame.mask
    valid = (depth > 0) & mask
    backdrop = Backdrop(measured.flatten(1)[:, sample_rows(valid.flatten())])
    has_backdrop = may_hold(backdrop.exists)
    on_backdrop = backdrop.holds(measured) & valid if has_backdrop else torch.zeros_like(valid)
    mask = mask & ~on_backdrop

    sample = sample_lit_rows(is_lit(color, 0, frame.is_srgb), mask)
    meter = Meter(color.flatten(1)[:, sample].T, settings)
    color = meter.exposed(color, dim=0)
    xyz, closed, normals = recover_surface(
        depth, frame.intrinsics, color, mask, valid & mask, settings
    )
    closed = closed.flatten(1)
    place = Placement(closed[:, sample_rows(mask.flatten())], settings, settings.perspective)
    points = transposed(torch.cat([place(closed), color.flatten(1)]))
    if has_backdrop:
        xyz = measured.where(on_backdrop, xyz)
        normals = backdrop.normals(measured).where(on_backdrop, normals)
    normals, xyz = (transposed(planes.flatten(1)) for planes in (normals, xyz.nan_to_num_(0)))
    return Prepared(points, normals, xyz, meter, sample[meter.rows], valid, on_backdrop)


class Placement:
    """Centres and scales (3, N) positions, as a sample of them suggests."""

    def __init__(self, sampled: Tensor, settings: Preparation, perspective: bool) -> None:
        self._perspective, self._limit = perspective, settings.position_limit
        sampled = self._projected(sampled)
        self._center = trimmed_mean(sampled, 0.25, 0.75)[:, None]
        distances = (sampled - self._center)[: 2 if perspective else 3].norm(dim=0)
        self._scale = settings.radius / trimmed_mean(distances, 0, 0.9).clamp(min=1e-30)

    def __call__(self, xyz: Tensor) -> Tensor:
        placed = (self._projected(xyz) - self._center).mul_(self._scale)
        return placed.clamp_(-self._limit, self._limit)

    def _projected(self, xyz: Tensor) -> Tensor:
        return torch.cat([xyz[:2] / xyz[2], xyz[2:].log() / 2]) if self._perspective else xyz
