"""The image filters: `fill_holes`, `smooth_planes` and `guided_blur`."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor


def fill_holes(image: Tensor, weight: Tensor) -> Tensor:
    if image.numel() == 0:
        return image.clone()
    weight = weight.nan_to_num(0).clamp(0, 1)[:, None]
    kept = _weighted(image, weight)
    sums = F.avg_pool2d(torch.cat([kept, weight], 1), 2, ceil_mode=True, divisor_override=1)
    coarse = (sums[:, :-1] / sums[:, -1:]).where(sums[:, -1:] > 0, 0)
    if max(coarse.shape[2:]) > 1:
        coarse = fill_holes(coarse, sums[:, -1])
    below = F.interpolate(coarse, scale_factor=2, mode="bilinear")
    return kept + _weighted(below[..., : image.shape[2], : image.shape[3]], 1 - weight)


def smooth_planes(image: Tensor, tolerance: Tensor, steps: list[int]) -> Tensor:
    for step, dim in product(steps, (-2, -1)):
        bend = (_shifted(image, -step, dim) - image) + (_shifted(image, step, dim) - image)
        slack = 1 - (bend / tolerance[:, None, None]).square()
        image = (image + 0.3 * bend * slack * slack).where(slack > 0, image)
    return image


def guided_blur(image: Tensor, guide: Tensor, strength: Tensor, steps: list[int]) -> Tensor:
    guide = F.pad(guide, (0, 0, 0, 0, 0, 1))  # marks the outside even with no guide channels
    for step, dim in product(steps, (-2, -1)):
        total, weights = image, torch.ones_like(guide[:, :1])
        for offset in (-step, step):
            squared = (_shifted(guide, offset, dim) - guide).square().sum(1, keepdim=True)
            weight = (strength[:, None, None, None] / (1 + squared).square()).nan_to_num(0).relu()
            total = total + _weighted(_shifted(image, offset, dim), weight)
            weights = weights + weight
        image = total / weights
    return image


def _weighted(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).where(weight > 0, 0)


def _shifted(image: Tensor, offset: int, dim: int) -> Tensor:
    """Each pixel's neighbour at `offset` along `dim`, or NaN outside the image."""
    source = torch.arange(image.shape[dim], device=image.device) + offset
    inside = (source >= 0) & (source < image.shape[dim])
    return image.roll(-offset, dim).where(inside if dim == -1 else inside[:, None], torch.nan)
