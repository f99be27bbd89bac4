"""The one path from a frame to a network's input, in training and in inference."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

import pointops
from pointops.models.frame import Frame, as_frame
from pointops.models.statistics import brightness, sample_rows, trimmed_mean
from pointops.models.surface import SurfaceSettings, recover_surface


@dataclass(frozen=True)
class Preparation(SurfaceSettings):
    """What a network's inputs look like. Checkpoints record it."""

    radius: float = 0.6  # typical distance from the cloud's centre
    position_limit: float = 2.5
    brightness: float = 0.5  # mean linear colour
    color_limit: float = 3.0
    # Positions as x / z, y / z and half of log z, so that a voxel spans as many pixels far away as
    # it does nearby. The radius then counts the first two alone.
    perspective: bool = False


class Prepared(NamedTuple):
    points: Tensor  # (H * W, 6), with NaN for xyz outside the mask
    normals: Tensor  # (H * W, 3)
    valid: Tensor  # (H, W): measured depth inside the mask
    gain: Tensor  # the factor on the linear colour
    sample: Tensor  # rows spread evenly over the mask


def prepare(
    rgb: Any,
    depth: Any,
    intrinsics: Any = None,
    *,
    color_space: str | None = None,
    mask: Any = None,
    preparation: Preparation | None = None,
    device: torch.device | str | None = None,
) -> tuple[Tensor, Tensor]:
    """The (H * W, 6) points and (H * W, 3) normals that a network expects, in pixel order.

    The arguments are those of `decompose`; `preparation` is the model's own. Holes are filled,
    depth is smoothed, and the result depends on neither the depth's unit nor the exposure.
    """
    frame = as_frame(rgb, depth, intrinsics, color_space, mask, device)
    return prepare_frame(frame, preparation or Preparation())[:2]


def prepare_frame(frame: Frame, settings: Preparation) -> Prepared:
    raw = pointops.backproject(frame.depth, frame.intrinsics, frame.rgb, linearize=frame.is_srgb)
    depth = raw[..., 2].contiguous()
    valid = depth > 0
    mask = torch.ones_like(valid) if frame.mask is None else frame.mask
    valid = valid & mask
    sample = sample_rows(mask.flatten())

    gain = settings.brightness / brightness(raw.flatten(0, 1)[sample, 3:].clamp(min=0))
    color = (raw[..., 3:] * gain).clamp_(0, settings.color_limit)
    xyz, normals = recover_surface(depth, frame.intrinsics, color, mask, valid, settings)

    if settings.perspective:
        xyz = torch.cat([xyz[..., :2] / xyz[..., 2:], xyz[..., 2:].log() / 2], -1)
    sampled = xyz.flatten(0, 1)[sample]
    center = trimmed_mean(sampled.T, 0.25, 0.75)
    distances = (sampled - center)[:, : 2 if settings.perspective else 3].norm(dim=1)
    radius = trimmed_mean(distances, 0, 0.9).clamp(min=1e-30)
    limit = settings.position_limit
    xyz = xyz.sub_(center).mul_(settings.radius / radius).clamp_(-limit, limit)
    points = torch.cat([xyz, color], -1)
    return Prepared(points.flatten(0, 1), normals.flatten(0, 1), valid, gain, sample)
