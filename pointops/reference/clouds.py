"""Per-cloud values and per-row values, one from the other."""

from itertools import pairwise

import torch
from torch import Tensor

from pointops.arguments import Batch


def is_present(points: Tensor) -> Tensor:
    return points[..., :3].isfinite().all(-1)


def row_ranges(batch: Batch, name: str = "offsets") -> list[tuple[int, int]]:
    """Each cloud's rows, once the batch is flattened."""
    batch.check_offsets(name)
    if batch.offsets is not None:
        return list(pairwise(batch.offsets.tolist()))
    size = batch.rows.shape[1]
    return [(cloud * size, (cloud + 1) * size) for cloud in range(batch.clouds)]


def cloud_of_rows(offsets: Tensor, rows: int) -> Tensor:
    positions = torch.arange(rows, device=offsets.device)
    return torch.searchsorted(offsets.contiguous(), positions, right=True) - 1


def for_each_row(values: Tensor, batch: Batch) -> Tensor:
    """(clouds or 1, ...) values in a shape that broadcasts against (B, N, ...) rows."""
    if batch.offsets is None or values.shape[0] == 1:
        return values[:, None]
    return values[cloud_of_rows(batch.offsets, batch.rows.shape[1])][None]


def max_pool(batch: Batch, mask: Tensor | None) -> Tensor:
    """(clouds, C) maxima, zero for a cloud with no rows. Of equal rows the first gets the gradient."""
    rows, offsets = batch
    count, width = rows.shape[1:]
    if count == 0:
        return rows.sum(1).sum(0).expand(batch.clouds, width).clone()
    if mask is not None:
        rows = rows.where(mask[..., None], -torch.inf)
    if offsets is None:
        maxima = rows.max(1).values
        return maxima if mask is None else maxima.where(mask.any(1)[:, None], 0)
    rows, cloud = rows[0], cloud_of_rows(offsets, count)
    into, values = cloud[:, None].expand(count, width), rows.detach()
    maxima = values.new_full((batch.clouds, width), -torch.inf).scatter_reduce(
        0, into, values, "amax"
    )
    wins = (values == maxima[cloud]) | values.isnan()
    wins = wins if mask is None else wins & mask[0, :, None]
    positions = torch.arange(count, device=rows.device)[:, None].where(wins, count)
    first = into.new_full(maxima.shape, count).scatter_reduce(0, into, positions, "amin")
    return rows.gather(0, first.clamp(max=count - 1)).where(first < count, 0)
