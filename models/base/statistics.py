"""Outlier-resistant statistics of a frame, in fixed shapes that need no wait for a GPU."""

import numpy as np
import torch
from torch import Tensor

from pointops.models.base.chunks import LARGE_CHUNK

SAMPLES = 8192  # a median of this many is within about 1 % of the data's spread


def sample_rows(selected: Tensor) -> Tensor:
    """SAMPLES positions spread over the true entries of a flat mask, repeated if those are few."""
    ranks = sample_ranks(selected.count_nonzero())
    return rows_of_ranks(selected, ranks).clamp(max=len(selected) - 1)


def sample_lit_rows(is_lit: Tensor, mask: Tensor) -> Tensor:
    """A black ground says nothing of the exposure, so it is sampled only if there is no other."""
    is_lit = is_lit & mask
    return sample_rows((is_lit | (mask & ~is_lit.any())).flatten())


def sample_ranks(count: Tensor) -> Tensor:
    """SAMPLES rising numbers below `count`."""
    index = torch.arange(SAMPLES, device=count.device, dtype=torch.float64)
    # Golden-ratio jitter keeps the stride from locking onto a few image columns.
    return ((index + (index * 0.6180339887).frac()) / SAMPLES * count).long()


def rows_of_ranks(selected: Tensor, ranks: Tensor) -> Tensor:
    """Where a flat mask's true entries of those ranks are, or its length if it has too few."""
    rows = torch.zeros_like(ranks)
    for part in selected.split(LARGE_CHUNK) if len(selected) else ():
        counts = part.cumsum(0)
        rows, ranks = rows + torch.searchsorted(counts, ranks, right=True), ranks - counts[-1]
    return rows


def median(values: Tensor) -> Tensor:
    """Of the values that are not NaN, or NaN if all are. torch's own may wait for the GPU."""
    middle = (values.isnan().logical_not().sum(0, keepdim=True) - 1).clamp(min=0) // 2
    return ascending(values).gather(0, middle)[0]


def trimmed_mean(values: Tensor, low: float, high: float) -> Tensor:
    """The mean along the last dimension of the values between two quantiles."""
    count = values.shape[-1]
    return ascending(values)[..., int(low * count) : max(int(high * count), 1)].mean(-1)


def brightness(colors: Tensor) -> Tensor:
    """The mean of (N, 3) colours without their highlights, unless those are all there is."""
    grey = colors.mean(-1)
    trimmed = trimmed_mean(grey, 0, 0.95)
    return trimmed.where(trimmed > 0, grey.mean()).clamp(min=1e-30)


def ascending(values: Tensor) -> Tensor:
    """Along the last dimension, with NaN last. NumPy's sort is vectorised, and torch's is not."""
    if values.is_cpu and not values.requires_grad:
        return torch.from_numpy(np.sort(values.numpy()))
    return values.sort().values
