"""What the image filters share."""

import torch
from torch import Tensor


def weighted(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).where(weight > 0, 0)


def shifted(image: Tensor, offset: int, dim: int) -> Tensor:
    """Each pixel's neighbour at `offset` along `dim`, or NaN outside the image."""
    source = torch.arange(image.shape[dim], device=image.device) + offset
    inside = (source >= 0) & (source < image.shape[dim])
    return image.roll(-offset, dim).where(inside if dim == -1 else inside[:, None], torch.nan)
