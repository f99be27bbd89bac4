"""How the networks see a colour."""

import torch
from torch import Tensor

_DARK = 0.004  # added to colours before their logarithm


def describe_color(rgb: Tensor, dim: int = -1) -> Tensor:
    """Log grey, hue (3) and grey of prepared colours, along `dim`."""
    log_color = (rgb.clamp(min=0) + _DARK).log()
    grey = rgb.mean(dim, keepdim=True).clamp(min=0)
    log_grey = (2 * (grey + _DARK)).log()
    hue = 3 * (log_color - log_color.mean(dim, keepdim=True))
    return torch.cat([log_grey, hue, grey.clamp(max=2)], dim)
