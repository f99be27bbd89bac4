"""A user's image, checked and turned into tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.arguments import (
    as_tensor,
    check_color_space,
    check_color_type,
    check_srgb_range,
)


class Photo(NamedTuple):
    rgb: Tensor  # (H, W, 3), as stored
    is_srgb: bool
    mask: Tensor | None  # (H, W) bool


def as_photo(rgb: Any, color_space: str | None, mask: Any, device: torch.device) -> Photo:
    rgb, mask = checked_image(rgb, color_space, mask)
    return Photo(rgb.to(device), color_space != "linear", None if mask is None else mask.to(device))


def checked_image(rgb: Any, color_space: str | None, mask: Any) -> tuple[Tensor, Tensor | None]:
    rgb = as_tensor(rgb)
    if rgb.dim() != 3 or rgb.shape[2] != 3 or rgb.numel() == 0:
        raise InputError(f"rgb must be (H, W, 3), got {tuple(rgb.shape)}")
    check_color_type(rgb.dtype)
    if mask is not None:
        mask = as_plane(mask, "mask", *rgb.shape[:2]).bool()
    check_color_space(color_space, rgb.dtype)
    if rgb.is_cpu and rgb.is_floating_point():
        shown = rgb if mask is None else rgb.where(mask.cpu()[..., None], 0)
        darkest, brightest = shown.aminmax()
        if not (darkest.isfinite() and brightest.isfinite()):
            raise InputError("rgb holds NaN or infinity; leave those pixels out with a mask")
        if color_space == "srgb":
            check_srgb_range(brightest)
    return rgb, mask


def as_plane(values: Any, name: str, height: int, width: int) -> Tensor:
    plane = as_tensor(values)
    if plane.shape not in ((height, width), (height, width, 1)):
        raise InputError(f"{name} must be {(height, width)} to match rgb, got {tuple(plane.shape)}")
    return plane.reshape(height, width)
