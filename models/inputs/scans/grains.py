"""A cloud as voxel means at every size, from about its own resolution up, in bounded memory."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

import pointops
from pointops.models.base.cells import Cells, offsets_of
from pointops.models.base.chunks import Stream
from pointops.models.base.tallies import Tally, finest_tally
from pointops.models.inputs.scans.lottery import lots_of

_NEIGHBORS = 5
_FAR = 10  # times the distance from the middle that holds nine tenths of a cloud


class Grains:
    """Level i has voxels of `size` times 2^i, on the first three columns of the rows."""

    def __init__(self, parts: Iterable[Tensor], size: float, most: int, stream: Stream) -> None:
        self._tallies: list[Tally] = [finest_tally(parts, size, most, stream).in_order()]
        self.size = self._tallies[0].size

    def __getitem__(self, level: int) -> Cells:
        while len(self._tallies) <= level:
            self._tallies.append(self._tallies[-1].doubled())
        means = self._tallies[level].means().float()
        return Cells(means, offsets_of(means), self._tallies[level].size)

    def voxels(self, level: int) -> Tensor:
        """Of a level that has been asked for."""
        return self._tallies[level].voxels()

    def level_of(self, size: float) -> int:
        return max(round(math.log2(size / self.size)), 0)


def grain_size(sampled: Tensor, count: int, most: int) -> float:
    """A power of two near the spacing of `count` points, or above it to give `most` voxels."""
    area = area_of(sampled.double().unique(dim=0))
    size = max(math.sqrt(area / count) / 4, math.sqrt(1.5 * area / most))
    return 2.0 ** math.ceil(math.log2(size)) if size > 0 else 1.0


def area_of(xyz: Tensor) -> float:
    """Of the surface that distinct points lie on, if they are about evenly spread."""
    if len(xyz) < 2:
        return 0.0
    k = min(_NEIGHBORS, len(xyz))
    reach = pointops.knn(xyz, k, xyz[:: len(xyz) // 20_000 + 1]).distances[:, -1].median()
    return len(xyz) * math.pi * float(reach) ** 2 / (k - 1)


def without_strays(rows: Tensor) -> Tensor:
    xyz = rows[:, :3]
    distances = (xyz - xyz.median(0).values).norm(dim=1)
    return rows[distances <= _FAR * distances.kthvalue(math.ceil(0.9 * len(rows))).values]


def some_of(cells: Cells, rows: Tensor, count: int) -> Tensor:
    """At most `count` of some of the cells' rows. Their voxels decide, and not their rounding."""
    if len(rows) <= count:
        return rows
    lots = lots_of((rows[:, :3] / cells.size).floor().T)
    return rows[torch.topk(lots, count, largest=False).indices.sort().values]
