"""A cloud at several scales, and the links along which features move between them.

Everything is packed, and nothing depends on the order of the points or much on their density.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops

_NEIGHBORS = 8  # a cell's own ring, on a surface
_CHILDREN = 6
_PARENTS = 4
_REACH = 3  # in cells; every point has a cell mean within the square root of 3
# In cells. Pixels lie on a lattice, where rounding would otherwise decide between equal distances.
_NUDGE = (0.0131, 0.0081, 0.005)


class Level(NamedTuple):
    rows: Tensor  # the mean of each voxel, xyz first
    offsets: Tensor
    sizes: list[int]  # of the clouds
    cell: float
    neighbors: Tensor  # (M, k) rows of this level
    children: Tensor | None  # (M, k) rows of the next finer one


def build_pyramid(
    rows: Tensor,
    offsets: Tensor,
    cell: float,
    count: int,
    shifts: Sequence[Sequence[float]] = ((0, 0, 0),),
) -> list[Level]:
    """Finest first. Each level's cells are twice as wide as the last one's.

    The whole batch is repeated for each of `shifts`, which moves it relative to the voxel grid.
    """
    levels: list[Level] = []
    nudge, moves = rows.new_tensor(_NUDGE), F.pad(rows.new_tensor(shifts), (0, rows.shape[1] - 3))
    copies = [(rows, offsets)] * len(moves)
    for _ in range(count):
        copies = [_cell_means(*copy, cell, move) for copy, move in zip(copies, moves, strict=True)]
        means, sizes = torch.cat([x for x, _ in copies]), torch.cat([x.diff() for _, x in copies])
        starts = F.pad(sizes.cumsum(0), (1, 0))
        queries = means[:, :3] + cell * nudge
        neighbors = pointops.knn(
            means, _NEIGHBORS, queries, offsets=starts, query_offsets=starts
        ).indices
        children = None
        if levels:
            children = pointops.knn(
                rows, _CHILDREN, queries, offsets=offsets, query_offsets=starts
            ).indices
        levels.append(Level(means, starts, sizes.tolist(), cell, neighbors, children))
        rows, offsets, cell = means, starts, 2 * cell
    return levels


def _cell_means(rows: Tensor, offsets: Tensor, cell: float, move: Tensor) -> tuple[Tensor, Tensor]:
    means, _, starts = pointops.voxel_downsample(rows + move, cell, offsets=offsets)
    return means - move, starts


def mean_of_copies(level: Level, features: Tensor, copies: int) -> tuple[Level, Tensor]:
    """The first copy of the batch, and the mean of all copies' features at its cells."""
    sizes = level.sizes[: len(level.sizes) // copies]
    count = sum(sizes)
    first = Level(
        level.rows[:count],
        level.offsets[: len(sizes) + 1],
        sizes,
        level.cell,
        level.neighbors[:count],
        None,
    )
    if copies == 1:
        return first, features
    offsets = F.pad(first.offsets.diff().repeat(copies).cumsum(0), (1, 0))
    found = interpolate(level, features, first.rows[:, :3].repeat(copies, 1), offsets)
    return first, found.unflatten(0, (copies, count)).mean(0)


def interpolate(level: Level, features: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
    """The level's features at the points, blended from their nearest cells.

    A weight reaches zero where the next cell takes that one's place, so there are no seams.
    """
    if len(features) == 0:
        return features.new_zeros((len(points), features.shape[1]))
    distances, indices = pointops.knn(
        level.rows, _PARENTS + 1, points, offsets=level.offsets, query_offsets=offsets
    )
    distances = distances.div_(level.cell).clamp_(max=_REACH)
    weights = (distances[:, -1:] - distances[:, :-1]).square_()
    weights[:, 0] += 1e-8
    weights /= weights.sum(1, keepdim=True)
    with torch.autocast(features.device.type, enabled=False):
        return F.embedding_bag(
            indices[:, :-1].clamp(min=0),
            features.to(weights.dtype),
            per_sample_weights=weights,
            mode="sum",
        )
