"""Colours, from how they are stored to how the networks see them."""

import os

import numpy as np
import torch
from torch import Tensor

import pointops
from pointops import io
from pointops.models.base.arguments import as_tensor

DARK = 0.004  # added to colours before their logarithm
_SRGB_NOISE = 7.5e-4  # between levels 2 and 3 of 255; linear input has no scale to set one by


def is_lit(color: Tensor, dim: int, is_srgb: bool) -> Tensor:
    """Which linear colours are not black, given how they were stored."""
    red, green, blue = color.unbind(dim)
    return red.maximum(green).maximum(blue) > _SRGB_NOISE * is_srgb


def linear_color(stored: Tensor, is_srgb: bool) -> Tensor:
    """A float32 copy of 8-bit, 16-bit or floating-point colours, with 1 for white."""
    if stored.dtype == torch.uint8:
        levels = linear_color(torch.arange(256, device=stored.device) / 255, is_srgb)
        return levels.index_select(0, stored.int().flatten()).view(stored.shape)
    values = stored.to(torch.float32, copy=True)
    values = values.div_(65535) if stored.dtype == torch.uint16 else values
    return pointops.decode_srgb(values) if is_srgb else values


def linear_array(stored: np.ndarray, is_srgb: bool) -> np.ndarray:
    return linear_color(as_tensor(stored), is_srgb).numpy()


def read_linear(path: str | os.PathLike[str], is_srgb: bool) -> np.ndarray:
    return linear_array(io.read_image(path).rgb, is_srgb)


def describe_color(rgb: Tensor, dim: int) -> Tensor:
    """Log grey, hue (3) and grey of prepared colours, along `dim`."""
    log_color = (rgb.clamp(min=0) + DARK).log()
    grey = rgb.mean(dim, keepdim=True).clamp(min=0)
    log_grey = (2 * (grey + DARK)).log()
    hue = 3 * (log_color - log_color.mean(dim, keepdim=True))
    return torch.cat([log_grey, hue, grey.clamp(max=2)], dim)
