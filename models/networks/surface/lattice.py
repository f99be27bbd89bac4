"""Cells at several sizes, each level's twice as wide as the last one's.

Values on a lattice are (B, C, H, W). A lattice knows which cells are neighbours, so the network
that runs on it need not.
"""

from collections.abc import Iterable
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.base.resizing import resized_planes

TAPS = 9  # a cell and the eight around it, by rows
MULTIPLE = 8  # of the sides of a frame's grid, for four levels
_FRAME_SIDE = 1.66  # of a square with the area of a prepared frame


class Lattice(Protocol):
    means: Tensor  # the finest cells' xyz, colour and normal
    coverage: Tensor  # the share of each that holds a surface
    cell_size: float  # of the finest, in prepared units
    is_frame: bool

    def around(self, level: int, values: Tensor, layer: nn.Linear) -> Tensor:
        """The layer, on the values at each cell's TAPS."""

    def coarser(self, level: int, values: Tensor) -> Tensor:
        """From this level to the next."""

    def finer(self, level: int, values: Tensor) -> Tensor:
        """From the next level to this one."""

    def clouds(self, level: int, values: Tensor) -> list[Tensor]:
        """Parts along H, so that no entry of a part holds two clouds."""


class PixelLattice:
    """A grid over frames, where neighbours are looked up and layers are convolutions."""

    is_frame = True

    def __init__(self, planes: Iterable[Tensor], mask: Tensor, size: tuple[int, int]) -> None:
        """(B, C, H, W) parts of xyz, colour and normal, which are zero outside the mask."""
        sums = torch.cat([resized_planes(part, *size) for part in planes], 1)
        self.coverage = resized_planes(mask.to(sums.dtype), *size)
        self.means = sums / self.coverage.clamp(min=torch.finfo(sums.dtype).tiny)
        self.cell_size = _FRAME_SIDE / (size[0] * size[1]) ** 0.5

    def around(self, level: int, values: Tensor, layer: nn.Linear) -> Tensor:
        kernel = layer.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        return F.conv2d(values, kernel, layer.bias, padding=1)

    def coarser(self, level: int, values: Tensor) -> Tensor:
        return F.avg_pool2d(values, 2)

    def finer(self, level: int, values: Tensor) -> Tensor:
        return F.interpolate(values, scale_factor=2, mode="bilinear")

    def clouds(self, level: int, values: Tensor) -> list[Tensor]:
        return [values]
