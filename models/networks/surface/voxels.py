"""A lattice over clouds. Its values are (1, C, cells, 1), with one cloud after another.

A voxel's mean is a cell. Its taps are the cells that would surround it in an upright photo of its
surface, taken head-on, so layers that have learned from frames mean the same here.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.base.cells import (
    SHIFT,
    Blend,
    Cells,
    cell_means,
    nearest_cells,
    nudged,
)

_CANDIDATES = 12  # the cell, its ring, and a few more where a surface cuts voxels obliquely
_SIDE_BY_SIDE = slice(1, 5)  # the candidates whose distance is the spacing
# Cells that one of another level reads. With fewer, it shows where the voxels happen to fall.
_CHILDREN, _PARENTS = 14, 6
_FARTHEST = 4  # in cells
# Right and down, in spacings. On a regular grid the nudges decide between equal distances.
_TAP_PLACES = [(x + 0.013, y + 0.008) for y in (-1, 0, 1) for x in (-1, 0, 1)]
_TOWARD_THE_VIEWER = 0.3  # where a surface is level, this decides which way is down


class _Level(NamedTuple):
    counts: list[int]  # of each cloud's cells
    taps: Tensor  # (cells, TAPS) rows


class VoxelLattice:
    is_frame = False

    def __init__(self, finest: Cells, levels: int) -> None:
        """Its rows are the means of xyz, colour and normal."""
        self.means, self.cell_size = as_planes(finest.rows), finest.size
        self.coverage = torch.ones_like(self.means[:, :1])
        self.levels = [_level(cells := finest)]
        self.to_coarser: list[Blend] = []
        self.to_finer: list[Blend] = []
        for _ in range(levels - 1):
            [above] = cell_means(cells.rows, cells.offsets, 2 * cells.size, [SHIFT])
            self.to_coarser.append(_smooth_blend(cells, above, _CHILDREN))
            self.to_finer.append(_smooth_blend(above, cells, _PARENTS))
            self.levels.append(_level(cells := above))

    def around(self, level: int, values: Tensor, layer: nn.Linear) -> Tensor:
        taps = self.levels[level].taps
        return as_planes(layer(F.embedding(taps, as_rows(values)).flatten(1)))

    def coarser(self, level: int, values: Tensor) -> Tensor:
        return as_planes(self.to_coarser[level].of(as_rows(values)).to(values.dtype))

    def finer(self, level: int, values: Tensor) -> Tensor:
        return as_planes(self.to_finer[level].of(as_rows(values)).to(values.dtype))

    def clouds(self, level: int, values: Tensor) -> list[Tensor]:
        return list(values.split(self.levels[level].counts, 2))


def as_planes(rows: Tensor) -> Tensor:
    return rows[None, :, None].permute(0, 3, 1, 2)


def as_rows(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(0, 2).contiguous()


def _smooth_blend(cells: Cells, readers: Cells, count: int) -> Blend:
    distances, indices = nearest_cells(cells, count + 1, readers.rows.detach(), readers.offsets)
    distances = distances.clamp(1e-12, _FARTHEST * cells.size)
    weights = (1 - (distances[:, :-1] / distances[:, -1:]).square()).square()
    weights[:, 0] += 1e-8
    return Blend(indices[:, :-1].clamp(min=0), weights / weights.sum(1, keepdim=True))


def _level(cells: Cells) -> _Level:
    xyz, _, normals = cells.rows.detach().split(3, 1)
    near = nearest_cells(cells, _CANDIDATES, nudged(cells).detach(), cells.offsets).indices
    near = near.where(near >= 0, near[:, :1])
    steps = F.embedding(near, xyz.contiguous()) - xyz[:, None]
    lengths = steps.norm(dim=2, keepdim=True)
    spacing = lengths[:, _SIDE_BY_SIDE].mean(1, keepdim=True).clamp(min=cells.size)
    # A neighbour keeps its distance, as if the surface were unfolded.
    places = F.normalize(steps @ _right_and_down(F.normalize(normals)), dim=2) * lengths / spacing
    taps = xyz.new_tensor(_TAP_PLACES)
    misses = places.square().sum(2)[:, None] - 2 * taps @ places.mT
    return _Level(cells.offsets.diff().tolist(), near.gather(1, misses.argmin(2)))


def _right_and_down(normals: Tensor) -> Tensor:
    """(cells, 3, 2) axes along the surface."""
    _, y, _ = normals.unbind(1)
    downward = torch.stack([torch.zeros_like(y), torch.ones_like(y), _TOWARD_THE_VIEWER * y], 1)
    right = F.normalize(torch.linalg.cross(normals, downward))
    return torch.stack([right, torch.linalg.cross(right, normals)], 2)
