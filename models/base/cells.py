"""A cloud at several scales, and the links along which features move between them.

Everything is packed, and nothing depends on the order of the points or much on their density.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops.models.base.chunks import Stream
from pointops.models.base.planes import transposed

_NEIGHBORS = 8  # a cell's own ring, on a surface
_CHILDREN = 6
_PARENTS = 4
_REACH = 3  # in cells; every point has a cell mean within the square root of 3
# In cells. Pixels lie on a lattice, where rounding would otherwise decide between equal distances.
_NUDGE = (0.0131, 0.0081, 0.005)
_SPARE = 4
Shifts = Sequence[Sequence[float]]  # each moves the points relative to the voxel grid


class Cells(NamedTuple):
    rows: Tensor  # the mean of each voxel, xyz first
    offsets: Tensor
    size: float


class Level(NamedTuple):
    cells: Cells
    counts: list[int]  # of each cloud's cells
    neighbors: Tensor  # (M, k) rows of this level
    children: Tensor | None  # (M, k) rows of the next finer one


def offsets_of(rows: Tensor) -> Tensor:
    """Those of a single cloud."""
    return torch.tensor([0, len(rows)], device=rows.device)


def cell_means(rows: Tensor, offsets: Tensor, size: float, shifts: Shifts) -> list[Cells]:
    """Packed clouds' cells, for each shift."""
    found = []
    for shift, moved in zip(shifts, _moved(rows, shifts), strict=True):
        means, _, starts = pointops.voxel_downsample(moved, size, offsets=offsets)
        found.append(Cells(_moved_back(means, shift), starts, size))
    return found


def merged_cells(
    parts: Iterable[Tensor], size: float, shifts: Shifts, most: int, stream: Stream
) -> list[Cells]:
    """`cell_means` of one cloud that comes in parts, or of its `most` fullest cells.

    A tally is a place within a cell, then the sum of that cell's rows, then their number. While
    parts still come, only a cloud with several times too many cells loses any.
    """
    tallies: dict[int, Tensor] = {}
    for part in parts:
        for index, moved in enumerate(_moved(part, shifts)):
            means, inverse, _ = pointops.voxel_downsample(moved, size)
            counts = inverse.add_(1).bincount(minlength=1)[1:, None].double()
            tally = torch.cat([means[:, :3], means * counts, counts], 1)
            if index in tallies:
                tally = _added(torch.cat([tallies[index], tally]), size)
            tallies[index] = _fullest(tally, size, _SPARE * most)
    found = []
    for shift, tally in zip(shifts, tallies.values(), strict=True):
        tally = tally if stream.group is None else _added(stream.gather(tally), size)
        tally = _fullest(tally, size, most)
        means = (tally[:, 3:-1] / tally[:, -1:]).to(part.dtype)
        found.append(Cells(_moved_back(means, shift), offsets_of(means), size))
    return found


def _added(tallies: Tensor, size: float) -> Tensor:
    places, inverse, _ = pointops.voxel_downsample(tallies[:, :3], size)
    sums = tallies.new_zeros((len(places), tallies.shape[1] - 3))
    return torch.cat([places, sums.index_add_(0, inverse, tallies[:, 3:])], 1)


def _fullest(tallies: Tensor, size: float, count: int) -> Tensor:
    """Between equally full cells, a hash of the position decides, and not the points' order."""
    if len(tallies) <= count:
        return tallies
    lots = ((tallies[:, :3] / size).floor() @ tallies.new_tensor([2, 3, 5]).sqrt()) % 1
    return tallies[(tallies[:, -1] + lots).topk(count, sorted=False).indices.sort().values]


def _moved(rows: Tensor, shifts: Shifts) -> Iterable[Tensor]:
    """One copy of the rows serves each shift in turn, unless autograd needs them all."""
    moved = None
    for shift in shifts:
        if moved is None or rows.requires_grad:
            moved = rows.clone(memory_format=torch.contiguous_format)
        for axis, step in enumerate(shift):
            moved[:, axis] = rows[:, axis] + step
        yield moved


def _moved_back(means: Tensor, shift: Sequence[float]) -> Tensor:
    return means - F.pad(means.new_tensor(shift), (0, means.shape[1] - 3))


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
        queries = rows[:, :3] + cells.size * rows.new_tensor(_NUDGE)
        neighbors = _nearest(cells, _NEIGHBORS, queries, starts).indices
        children = (
            _nearest(levels[-1].cells, _CHILDREN, queries, starts).indices if levels else None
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


def interpolate(cells: Cells, features: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
    """The cells' features at the points, blended from the nearest ones.

    A weight reaches zero where the next cell takes that one's place, so there are no seams.
    """
    if len(features) == 0:
        return features.new_zeros((len(points), features.shape[1]))
    distances, indices = _nearest(cells, _PARENTS + 1, points, offsets)
    distances = transposed(distances).div(cells.size).clamp(max=_REACH)
    weights = (distances[-1] - distances[:-1]).square()
    weights[0] += 1e-8
    with torch.autocast(features.device.type, enabled=False):
        return F.embedding_bag(
            indices[:, :-1].clamp(min=0),
            features.to(weights.dtype),
            per_sample_weights=transposed(weights / weights.sum(0)),
            mode="sum",
        )


def _nearest(cells: Cells, k: int, points: Tensor, offsets: Tensor) -> pointops.Neighbors:
    return pointops.knn(cells.rows, k, points, offsets=cells.offsets, query_offsets=offsets)
