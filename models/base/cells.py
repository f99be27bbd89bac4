"""A cloud's voxel means, and their values at any point.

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
from pointops.models.base.tallies import Counter

_PARENTS = 4
_REACH = 3  # in cells; every point has a cell mean within the square root of 3
_SPARE = 4  # times the cells that are wanted, kept while parts still come
# In cells. Pixels lie on a lattice, where rounding would otherwise decide between equal distances.
_NUDGE = (0.0131, 0.0081, 0.005)
SHIFT = (0.006, 0.007, 0.005)  # of the voxel grid, which keeps flat walls off its boundaries
Shifts = Sequence[Sequence[float]]  # each moves the points relative to the voxel grid


class Cells(NamedTuple):
    rows: Tensor  # the mean of each voxel, xyz first
    offsets: Tensor
    size: float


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

    While parts still come, only a cloud with several times too many cells loses any.
    """
    counters = [Counter(size, lambda tally: tally.fullest(_SPARE * most)) for _ in shifts]
    for part in parts:
        for counter, moved in zip(counters, _moved(part, shifts), strict=True):
            counter.add(moved)
    found = []
    for shift, counter in zip(shifts, counters, strict=True):
        means = counter.total(stream).fullest(most).means().to(part.dtype)
        found.append(Cells(_moved_back(means, shift), offsets_of(means), size))
    return found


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


class Blend(NamedTuple):
    """The cells that each of some points reads, and their shares."""

    cells: Tensor
    shares: Tensor

    def of(self, features: Tensor) -> Tensor:
        if len(features) == 0:
            return features.new_zeros((len(self.cells), features.shape[1]))
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(self.shares.dtype)
            return F.embedding_bag(self.cells, features, per_sample_weights=self.shares, mode="sum")


def blend_at(cells: Cells, points: Tensor, offsets: Tensor) -> Blend:
    """A share reaches zero where the next cell takes that one's place, so there are no seams."""
    distances, indices = nearest_cells(cells, _PARENTS + 1, points, offsets)
    distances = transposed(distances).div(cells.size).clamp(max=_REACH)
    weights = (distances[-1] - distances[:-1]).square()
    weights[0] += 1e-8
    return Blend(indices[:, :-1].clamp(min=0), transposed(weights / weights.sum(0)))


def interpolate(cells: Cells, features: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
    """The cells' features at the points, blended from the nearest ones."""
    return blend_at(cells, points, offsets).of(features)


def nudged(cells: Cells) -> Tensor:
    """The places from which cells look for their neighbours."""
    return cells.rows[:, :3] + cells.size * cells.rows.new_tensor(_NUDGE)


def nearest_cells(cells: Cells, k: int, points: Tensor, offsets: Tensor) -> pointops.Neighbors:
    return pointops.knn(cells.rows, k, points, offsets=cells.offsets, query_offsets=offsets)
