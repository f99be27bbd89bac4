"""Sums over voxels, for a cloud that comes in parts or is shared among processes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

import pointops
from pointops.models.base.chunks import Stream

# The columns of a tally: a place within the voxel, the sum of its rows, and their number.
_PLACE, _TOTALS, _SUM, _COUNT = slice(3), slice(3, None), slice(3, -1), -1


class Tally(NamedTuple):
    rows: Tensor  # float64
    size: float

    @staticmethod
    def of(points: Tensor, size: float) -> "Tally":
        means, inverse, _ = pointops.voxel_downsample(points, size)
        counts, means = inverse.add_(1).bincount(minlength=1)[1:, None].double(), means.double()
        return Tally(torch.cat([means[:, :3], means * counts, counts], 1), size)

    def means(self) -> Tensor:
        return self.rows[:, _SUM] / self.rows[:, _COUNT, None]

    def voxels(self) -> Tensor:
        return (self.rows[:, _PLACE] / self.size).floor()

    def added(self) -> "Tally":
        """With one row for each voxel."""
        places, inverse, _ = pointops.voxel_downsample(self.rows[:, _PLACE], self.size)
        totals = self.rows[:, _TOTALS]
        added = totals.new_zeros((len(places), totals.shape[1])).index_add_(0, inverse, totals)
        return Tally(torch.cat([places, added], 1), self.size)

    def doubled(self) -> "Tally":
        return Tally(self.rows, 2 * self.size).added()

    def in_order(self) -> "Tally":
        """By voxel, whatever the order of the points was."""
        voxels = self.voxels().clamp(-(2**20), 2**20 - 1).long()
        x, y, z = (voxels + 2**20).unbind(1)
        return self._replace(rows=self.rows[(x << 42 | y << 21 | z).argsort(stable=True)])

    def fullest(self, count: int) -> "Tally":
        """Between equally full voxels, a hash of the position decides."""
        if len(self.rows) <= count:
            return self
        voxels = self.voxels()
        lots = (voxels @ voxels.new_tensor([2, 3, 5]).sqrt()) % 1
        kept = (self.rows[:, _COUNT] + lots).topk(count, sorted=False).indices
        return self._replace(rows=self.rows[kept.sort().values])


class Counter:
    """Takes one part after another. `limited` may shrink the tally whenever parts are added up."""

    def __init__(self, size: float, limited: Callable[[Tally], Tally]) -> None:
        self._size, self._limited = size, limited
        self._parts: list[Tensor] = []

    def add(self, points: Tensor) -> None:
        self._parts.append(Tally.of(points, self._size).rows)
        # Adding up only once the new rows outnumber the old keeps the time linear.
        if sum(map(len, self._parts[1:])) >= len(self._parts[0]):
            self._add_up()

    def total(self, stream: Stream) -> Tally:
        """Over all processes."""
        self._add_up()
        if stream.group is not None:
            sizes = stream.gather(torch.tensor([self._size], dtype=torch.float64))
            self._parts, self._size = (
                [stream.gather(self._parts[0]), self._parts[0][:0]],
                float(sizes.max()),
            )
            self._add_up()
        return Tally(self._parts[0], self._size)

    def _add_up(self) -> None:
        first, *others = self._parts
        tally = (
            Tally(torch.cat(self._parts), self._size).added()
            if others
            else Tally(first, self._size)
        )
        rows, self._size = self._limited(tally)
        self._parts = [rows]


def finest_tally(parts: Iterable[Tensor], size: float, most: int, stream: Stream) -> Tally:
    """At `size`, doubled as often as it takes to have at most `most` voxels."""

    def coarsened(tally: Tally) -> Tally:
        while len(tally.rows) > most:
            tally = tally.doubled()
        return tally

    counter = Counter(size, coarsened)
    for part in parts:
        counter.add(part)
    return counter.total(stream)
