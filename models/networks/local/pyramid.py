"""A cloud's cells at several sizes, and the links along which features move between them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.cells import Cells, Shifts, cell_means, interpolate, nearest_cells, nudged

_NEIGHBORS = 8  # a cell's own ring, on a surface
_CHILDREN = 6


class Level(NamedTuple):
    cells: Cells
    counts: list[int]  # of each cloud's cells
    neighbors: Tensor  # (M, k) rows of this level
    children: Tensor | None  # (M, k) rows of the next finer one


def build_pyramid(copies: list[Cells], shifts: Shifts, count: int) -> list[Level]:
    """From the finest cells of each shift. A level holds the whole batch once for each of those.

    Each level's cells are twice as wide as the last one's.
    """
    levels: list[Level] = []
    for _ in range(count):
        if levels:
            copies = [
                cell_means(rows, offsets, 2 * size, [shift])[0]
                for (rows, offsets, size), shift in zip(copies, shifts, strict=True)
            ]
        counts = torch.cat([copy.offsets.diff() for copy in copies])
        rows, starts = torch.cat([copy.rows for copy in copies]), F.pad(counts.cumsum(0), (1, 0))
        cells = Cells(rows, starts, copies[0].size)
        queries = nudged(cells)
        neighbors = nearest_cells(cells, _NEIGHBORS, queries, starts).indices
        children = (
            nearest_cells(levels[-1].cells, _CHILDREN, queries, starts).indices if levels else None
        )
        levels.append(Level(cells, counts.tolist(), neighbors, children))
    return levels


def mean_of_copies(level: Level, features: Tensor, copies: int) -> tuple[Cells, Tensor]:
    """The first copy of the batch, and the mean of all copies' features at its cells."""
    clouds = len(level.counts) // copies
    count = sum(level.counts[:clouds])
    first = Cells(level.cells.rows[:count], level.cells.offsets[: clouds + 1], level.cells.size)
    if copies == 1:
        return first, features
    offsets = F.pad(first.offsets.diff().repeat(copies).cumsum(0), (1, 0))
    found = interpolate(level.cells, features, first.rows[:, :3].repeat(copies, 1), offsets)
    return first, found.unflatten(0, (copies, count)).mean(0)
