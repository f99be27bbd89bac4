"""The one path from a frame to a network's input, in training and in inference."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

import pointops
from pointops.models.frame import Frame
from pointops.models.statistics import brightness, sample_rows, trimmed_mean
from pointops.models.surface import SurfaceSettings, recover_surface


@dataclass(frozen=True)
class Exposure:
    brightness: float = 0.5  # mean linear colour
    color_limit: float = 3.0


@dataclass(frozen=True)
class Preparation(SurfaceSettings, Exposure):
    """What a network's inputs look like. Checkpoints record it."""

    radius: float = 0.6  # typical distance from the cloud's centre
    position_limit: float = 2.5
    # Positions as x / z, y / z and half of log z, so that a voxel spans as many pixels far away as
    # it does nearby. The radius then counts the first two alone.
    perspective: bool = False


class Prepared(NamedTuple):
    """A row for each pixel or point, in the camera's frame."""

    points: Tensor  # (N, 6) for the network, with NaN for xyz outside the mask
    normals: Tensor
    positions: Tensor  # xyz in the input's unit
    gain: Tensor  # the factor on the linear colour
    sample: Tensor  # rows spread evenly over the mask
    valid: Tensor  # measured, and inside the mask; in the input's shape


def prepare_frame(frame: Frame, settings: Preparation) -> Prepared:
    raw = pointops.backproject(frame.depth, frame.intrinsics, frame.rgb, linearize=frame.is_srgb)
    depth = raw[..., 2].contiguous()
    valid = depth > 0
    mask = torch.ones_like(valid) if frame.mask is None else frame.mask
    valid = valid & mask
    sample = sample_rows(mask.flatten())

    color, gain = expose(raw[..., 3:], sample, settings)
    xyz, normals = recover_surface(depth, frame.intrinsics, color, mask, valid, settings)
    xyz, normals = xyz.flatten(0, 1), normals.flatten(0, 1)
    points = torch.cat([place(xyz, sample, settings, settings.perspective), color.flatten(0, 1)], 1)
    return Prepared(points, normals, xyz, gain, sample, valid)


def expose(color: Tensor, sample: Tensor, settings: Exposure) -> tuple[Tensor, Tensor]:
    """(..., 3) linear colour at the standard brightness, and the factor that took it there."""
    gain = exposure_gain(color.flatten(0, -2)[sample], settings)
    return (color * gain).clamp_(0, settings.color_limit), gain


def exposure_gain(colors: Tensor, settings: Exposure) -> Tensor:
    return settings.brightness / brightness(colors.clamp(min=0))


def place(xyz: Tensor, sample: Tensor, settings: Preparation, perspective: bool) -> Tensor:
    """(N, 3) positions, centred and scaled."""
    if perspective:
        xyz = torch.cat([xyz[:, :2] / xyz[:, 2:], xyz[:, 2:].log() / 2], 1)
    sampled = xyz[sample]
    center = trimmed_mean(sampled.T, 0.25, 0.75)
    distances = (sampled - center)[:, : 2 if perspective else 3].norm(dim=1)
    radius = trimmed_mean(distances, 0, 0.9).clamp(min=1e-30)
    limit = settings.position_limit
    return (xyz - center).mul_(settings.radius / radius).clamp_(-limit, limit)
