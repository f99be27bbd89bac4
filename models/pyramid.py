"""A cloud at several scales, and the links along which features move between them.

Everything is packed, and nothing depends on the order of the points or much on their density.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops

_NEIGHBORS = 8  # a cell's own ring, on a surface
_CHILDREN = 6
_PARENTS = 4
_REACH = 3  # in cells; every point has a cell mean within the square root of 3


class Level(NamedTuple):
    rows: Tensor  # the mean of each voxel, xyz first
    offsets: Tensor
    sizes: list[int]  # of the clouds
    cell: float
    neighbors: Tensor  # (M, k) rows of this level
    children: Tensor | None  # (M, k) rows of the next finer one


def build_pyramid(rows: Tensor, offsets: Tensor, cell: float, count: int) -> list[Level]:
    """Finest first. Each level's cells are twice as wide as the last one's."""
    levels: list[Level] = []
    for _ in range(count):
        means, _, starts = pointops.voxel_downsample(rows, cell, offsets=offsets)
        neighbors = pointops.knn(means, _NEIGHBORS, offsets=starts).indices
        children = None
        if levels:
            children = pointops.knn(
                rows, _CHILDREN, means, offsets=offsets, query_offsets=starts
            ).indices
        levels.append(Level(means, starts, starts.diff().tolist(), cell, neighbors, children))
        rows, offsets, cell = means, starts, 2 * cell
    return levels


def interpolate(level: Level, features: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
    """The level's features at the points, blended from their nearest cells.

    A weight reaches zero where the next cell takes that one's place, so there are no seams.
    """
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
