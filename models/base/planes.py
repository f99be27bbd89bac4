"""Vectors as (3, ...) planes. Torch is several times faster on those than on rows of three."""

import torch
import torch.nn.functional as F
from torch import Tensor


def unit_planes(vectors: Tensor, least_length: float = 0) -> Tensor:
    """Without a `least_length`, a zero vector gives NaN."""
    return vectors * vectors.square().sum(0).clamp(min=least_length**2).rsqrt()


def transposed(values: Tensor) -> Tensor:
    """From (C, N) planes to contiguous (N, C) rows, or back.

    A channel shuffle is a transposition, and the only one that torch vectorises on a CPU.
    """
    if values.numel() == 0 or not values.is_contiguous() or values.dtype == torch.uint16:
        return values[None].mT.contiguous()[0]
    pixel = values.view(1, 1, 1, -1).permute(0, 3, 1, 2)
    return F.channel_shuffle(pixel, len(values)).view(values.shape[::-1])


def planes_of_image(image: Tensor) -> Tensor:
    return transposed(image.flatten(0, 1)).unflatten(1, image.shape[:2])


def has_position(points: Tensor) -> Tensor:
    """Which of (..., C) rows have a finite xyz. Anything else times zero is NaN."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return 0 * x + 0 * y + 0 * z == 0
