"""A user's RGB-D frame, checked and turned into tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import InputError, check_intrinsics, is_measured
from pointops.models.base.arguments import (
    as_tensor,
)
from pointops.models.inputs.photo import as_plane, checked_image

NEEDS_DEPTH = 'this model needs depth; "tlpnet" takes an image alone'


class DepthFrame(NamedTuple):
    rgb: Tensor  # (H, W, 3), as stored
    is_srgb: bool
    depth: Tensor  # (H, W) uint16 or float32, in any unit
    intrinsics: Tensor  # (3, 3)
    mask: Tensor | None  # (H, W) bool


def default_intrinsics(height: int, width: int) -> Tensor:
    """The image centre, and a focal length of half the longer side."""
    focal = max(height, width) / 2
    return torch.tensor([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])


def as_frame(
    rgb: Any,
    depth: Any,
    intrinsics: Any = None,
    color_space: str | None = None,
    mask: Any = None,
    device: torch.device | str | None = None,
) -> DepthFrame:
    """Values are checked while they are on the CPU; those already on a GPU are taken on trust."""
    if depth is None:
        raise InputError(NEEDS_DEPTH)
    rgb, mask = checked_image(rgb, color_space, mask)
    height, width = rgb.shape[:2]
    depth = as_plane(depth, "depth", height, width)
    intrinsics = default_intrinsics(height, width) if intrinsics is None else as_tensor(intrinsics)
    if intrinsics.shape != (3, 3):
        raise InputError(f"intrinsics must be one 3x3 matrix, got {tuple(intrinsics.shape)}")
    check_intrinsics(intrinsics)
    if depth.is_floating_point():
        depth = depth.float()
    elif depth.dtype != torch.uint16:
        depth = depth.float().where(is_measured(depth), 0)
    if depth.is_cpu:
        _require_measured_depth(depth, mask)
    device = device or depth.device
    if not intrinsics.is_cpu:  # kernels on any device take the CPU's by value
        intrinsics = intrinsics.to(device)
    return DepthFrame(
        rgb.to(device),
        color_space != "linear",
        depth.to(device),
        intrinsics.float(),
        None if mask is None else mask.to(device),
    )


def _require_measured_depth(depth: Tensor, mask: Tensor | None) -> None:
    measured = is_measured(depth.numpy())
    if not (measured if mask is None else measured & mask.cpu().numpy()).any():
        raise InputError(
            "depth has no measured pixel" + ("" if mask is None else " inside the mask")
        )
