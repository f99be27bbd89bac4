"""A user's image or RGB-D frame, checked and turned into tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import InputError, is_measured
from pointops.models.base.arguments import (
    as_tensor,
    check_color_space,
    check_color_type,
    check_srgb_range,
)


class Photo(NamedTuple):
    rgb: Tensor  # (H, W, 3), as stored
    is_srgb: bool
    mask: Tensor  # (H, W) bool


class Frame(NamedTuple):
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
) -> Frame:
    """Values are checked while they are on the CPU; those already on a GPU are taken on trust."""
    if depth is None:
        raise InputError('this model needs depth; "tlpnet" takes an image alone')
    rgb, mask = _checked_image(rgb, color_space, mask)
    height, width = rgb.shape[:2]
    depth = _as_plane(as_tensor(depth), "depth", height, width)
    intrinsics = default_intrinsics(height, width) if intrinsics is None else as_tensor(intrinsics)
    if depth.is_floating_point():
        depth = depth.float()
    elif depth.dtype != torch.uint16:
        depth = depth.float().where(is_measured(depth), 0)
    if depth.is_cpu:
        _require_measured_depth(depth, mask)
    device = device or depth.device
    return Frame(
        rgb.to(device),
        color_space != "linear",
        depth.to(device),
        intrinsics.float(),
        None if mask is None else mask.to(device),
    )


def as_photo(rgb: Any, color_space: str | None, mask: Any, device: torch.device) -> Photo:
    rgb, mask = _checked_image(rgb, color_space, mask)
    mask = torch.ones(rgb.shape[:2], dtype=torch.bool, device=device) if mask is None else mask
    return Photo(rgb.to(device), color_space != "linear", mask.to(device))


def _checked_image(rgb: Any, color_space: str | None, mask: Any) -> tuple[Tensor, Tensor | None]:
    rgb = as_tensor(rgb)
    if rgb.dim() != 3 or rgb.shape[2] != 3 or rgb.numel() == 0:
        raise InputError(f"rgb must be (H, W, 3), got {tuple(rgb.shape)}")
    check_color_type(rgb.dtype)
    if mask is not None:
        mask = _as_plane(as_tensor(mask), "mask", *rgb.shape[:2]) != 0
    check_color_space(color_space, rgb.dtype)
    if rgb.is_cpu and rgb.is_floating_point() and not rgb.sum().isfinite():
        finite = rgb.isfinite().all(-1)
        if not (finite if mask is None else finite | ~mask.cpu()).all():
            raise InputError("rgb holds NaN or infinity; leave those pixels out with a mask")
    if rgb.is_cpu and rgb.is_floating_point() and color_space == "srgb":
        check_srgb_range((rgb if mask is None else rgb.where(mask.cpu()[..., None], 0)).max())
    return rgb, mask


def _as_plane(plane: Tensor, name: str, height: int, width: int) -> Tensor:
    if plane.shape not in ((height, width), (height, width, 1)):
        raise InputError(f"{name} must be {(height, width)} to match rgb, got {tuple(plane.shape)}")
    return plane.reshape(height, width)


def _require_measured_depth(depth: Tensor, mask: Tensor | None) -> None:
    measured = is_measured(depth.numpy())
    if not (measured if mask is None else measured & mask.cpu().numpy()).any():
        raise InputError(
            "depth has no measured pixel" + ("" if mask is None else " inside the mask")
        )
