"""Per-cloud values and per-row values, one from the other."""

from itertools import pairwise

import torch
from torch import Tensor

from pointops.arguments import Batch

# Gathering a matrix for each row needs no cloud sizes on the host, but its memory grows with C.
_MOST_COLUMNS_TO_GATHER = 16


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


def times_own_matrix(batch: Batch, matrices: Tensor) -> Tensor:
    """Each row times its cloud's one of (clouds or 1, C, out) matrices."""
    if batch.offsets is None or matrices.shape[0] <= 1:
        return batch.rows @ matrices
    if matrices.shape[1] <= _MOST_COLUMNS_TO_GATHER:
        return (batch.rows[..., None] * for_each_row(matrices, batch)).sum(-2)
    clouds = batch.rows[0].split(batch.offsets.diff().tolist())
    return torch.cat([rows @ matrix for rows, matrix in zip(clouds, matrices, strict=True)])[None]


def max_pool(batch: Batch) -> Tensor:
    """(clouds, C) maxima, zero for an empty cloud. Of equal rows the first gets the gradient."""
    rows = batch.rows
    if batch.offsets is None or batch.clouds == 0:
        return rows.max(1).values if rows.shape[1] else rows.sum(1)[: batch.clouds]
    clouds = rows[0].split(batch.offsets.diff().tolist())
    return torch.stack([cloud.max(0).values if len(cloud) else cloud.sum(0) for cloud in clouds])


def unmasked_offsets(batch: Batch, mask: Tensor | None) -> Tensor:
    """The offsets that the clouds would have without their masked rows."""
    if mask is None:
        return batch.starts()
    return torch.nn.functional.pad(mask.flatten().cumsum(0), (1, 0))[batch.starts()]
