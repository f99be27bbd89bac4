"""What counts as a measurement in a depth image."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

_Depth = TypeVar("_Depth", np.ndarray, Tensor)
_SATURATED = 65535  # 16-bit sensors report it for "too far", and readers often widen their data


def is_measured(depth: _Depth) -> _Depth:
    """False at holes: values that are not positive and finite, and 65535 among integers."""
    if isinstance(depth, np.ndarray):
        hole = np.inf if depth.dtype.kind == "f" else _SATURATED
        return (depth > 0) & (depth != hole)
    if depth.is_floating_point():
        return (depth > 0) & (depth != torch.inf)
    return (depth.long() > 0) & (depth.long() != _SATURATED)  # torch cannot compare uint16
