"""The sRGB curve: a line up to its knee, and then a power."""

import torch
from torch import Tensor

_KNEE, _SLOPE, _OFFSET, _POWER = 0.04045, 12.92, 0.055, 2.4


def decode_srgb(values: Tensor) -> Tensor:
    """From sRGB values on a scale of 0 to 1 to linear ones."""
    curved = ((values.clamp(min=0) + _OFFSET) / (1 + _OFFSET)) ** _POWER
    return torch.where(values <= _KNEE, values / _SLOPE, curved)


def encode_srgb(linear: Tensor) -> Tensor:
    """The inverse of `decode_srgb`."""
    curved = (1 + _OFFSET) * linear.clamp(min=_KNEE / _SLOPE) ** (1 / _POWER) - _OFFSET
    return torch.where(linear <= _KNEE / _SLOPE, _SLOPE * linear, curved)
