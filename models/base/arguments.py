"""Checks and conversions that images, frames and clouds share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointops import InputError


def check_color_type(dtype: torch.dtype) -> None:
    if not dtype.is_floating_point and dtype not in (torch.uint8, torch.uint16):
        raise TypeError(f"colours must be uint8, uint16 or floating point, got {dtype}")


def check_color_space(color_space: str | None, dtype: torch.dtype) -> None:
    if color_space not in (None, "srgb", "linear"):
        raise InputError(f'color_space must be "srgb" or "linear", got {color_space!r}')
    if color_space is None and dtype != torch.uint8:
        raise InputError(
            f"{str(dtype).removeprefix('torch.')} colour can be sRGB or linear: "
            'pass color_space="srgb" or "linear" (--color-space)'
        )


def check_srgb_range(largest: Tensor) -> None:
    if largest > 1.5:
        raise InputError(f"sRGB colours run from 0 to 1, got {largest:g}; divide them by 255")


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach()
    array = np.asarray(values)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "W"])
    # NumPy lets an axis of length 0 or 1 keep any stride, and torch does not.
    is_odd = any(step < 0 or step % array.itemsize for step in array.strides)
    return torch.from_numpy(array.copy() if is_odd else array)


def as_triple(values: Any, name: str, like: Tensor) -> Tensor:
    triple = as_tensor(values).to(like)
    if triple.shape != (3,) or not triple.isfinite().all():
        raise InputError(f"{name} must be three finite numbers, got {triple.tolist()}")
    return triple
