"""Normals at a cloud's own resolution, or at the finest one that its noise allows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops.models.base.cells import Cells, nearest_cells, offsets_of
from pointops.models.base.field import VoxelField
from pointops.models.inputs.scans.grains import Grains, some_of

FACING_ORIGIN = "facing the origin, as the cloud is one view from there"
CONSISTENT = "with consistent signs"
_AGREEMENT = math.cos(math.radians(5))  # of finer normals with coarse ones, at the median
_WORTH_AVERAGING = 4  # grains in a voxel; fewer would only show where the voxels fall
_PROBES = 4096


class NormalField(NamedTuple):
    cells: Cells
    voxels: Tensor
    normals: Tensor

    def nearest(self, places: Tensor) -> Tensor:
        """They mean nothing where `places` are not finite."""
        nearest = nearest_cells(self.cells, 1, places, offsets_of(places)).indices[:, 0]
        return self.normals.index_select(0, nearest.clamp(min=0))

    def reader(self, count: int) -> Callable[[Tensor], Tensor]:
        """For the cloud's own points, of which there are `count`. Its normals are not unit."""
        if 2 * len(self.normals) > count:  # most points have a cell to themselves
            return self.nearest
        return VoxelField(self.voxels, self.cells.size, self.normals).vectors_at


def normal_field(grains: Grains, coarsest: float, positions: slice, k: int) -> NormalField:
    """They face the origin of the columns that hold `positions`."""

    def field_of(level: int) -> NormalField:
        cells = grains[level]
        normals = pointops.estimate_normals(cells.rows[:, positions], k)
        return NormalField(cells, grains.voxels(level), normals)

    top = grains.level_of(coarsest)
    if len(grains[0].rows) < _WORTH_AVERAGING * len(grains[top].rows):
        return field_of(0)
    best = coarse = field_of(top)
    probes = some_of(
        coarse.cells, torch.cat([coarse.cells.rows[:, :3], coarse.normals], 1), _PROBES
    )
    for level in reversed(range(top)):
        finer = field_of(level)
        found = finer.nearest(probes[:, :3].contiguous())
        if (found * probes[:, 3:]).sum(1).abs().median() < _AGREEMENT:
            break
        best = finer
    return best


def with_consistent_signs(
    field: NormalField, unit: float, viewpoint: Tensor | None, up: Tensor | None
) -> NormalField:
    """A viewpoint decides only between all and their opposites. `unit` is in the input's."""
    xyz = field.cells.rows[:, :3]
    normals = pointops.orient_normals(xyz.double() * unit, field.normals, up=up)
    if viewpoint is not None and (normals * F.normalize(viewpoint - xyz)).sum() < 0:
        normals = -normals
    return field._replace(normals=normals)


def describe_normals(given: int, missing: int, have_signs: bool, side: str) -> str:
    if not given:
        return f"estimated, {side}"
    source = "the input's own" if have_signs else f"the splats' shortest axes, {side}"
    return f"{source}; {missing:,} are estimated" if missing else source
