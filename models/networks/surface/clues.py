"""What the network is told of the cells of each level."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointops.models.networks.cellular import lambert_shading
from pointops.models.networks.surface.lattice import Lattice
from pointops.models.networks.surface.rules import look_of

CLUES, LAMBERT = 24, 2  # the widths of `Described.clues` and of `lambert`
_EMPTY = 0.01  # a cell with less coverage takes its values from the level above
_GAIN = 3  # brings details to about unit size


class Described(NamedTuple):
    look: Tensor
    detail: Tensor  # the look, less that of the level above
    normal: Tensor
    clues: Tensor


def describe_levels(lattice: Lattice, count: int) -> list[Described]:
    """From the finest."""
    xyz, color, normal = lattice.means.split(3, 1)
    described = torch.cat([xyz, look_of(color), normal, torch.ones_like(lattice.coverage)], 1)
    sums = [described * lattice.coverage]
    for level in range(count - 1):
        sums.append(lattice.coarser(level, sums[-1]))
    levels: list[Described] = []
    means = None
    for level in reversed(range(count)):
        total, coverage = sums[level].split([9, 1], 1)
        above = torch.zeros_like(total) if means is None else lattice.finer(level, means)
        is_top_of_cloud = means is None and not lattice.is_frame
        missing = (_EMPTY - coverage).clamp(min=0)
        means = (total + missing * above) / (coverage + missing)
        if is_top_of_cloud:  # nothing may depend on where its origin is
            above = torch.cat([means[:, :3], above[:, 3:]], 1)
        cell_size = lattice.cell_size * 2**level
        levels.insert(0, _level(means, means - above, coverage, cell_size, lattice.is_frame))
    return levels


def _level(
    means: Tensor, details: Tensor, coverage: Tensor, size: float, is_frame: bool
) -> Described:
    xyz, look, normal = means.split(3, 1)
    step, detail, tilt = details.split(3, 1)
    relief = (normal * step).sum(1, keepdim=True)  # above the surface around the cell
    grey_detail, hue_detail = detail.split([1, 2], 1)
    # Brightness that changes with the normal is likely to be shading; with the hue, albedo.
    together = _GAIN * grey_detail * torch.cat([tilt, hue_detail], 1)
    signed = torch.cat([detail, tilt, together, relief / size], 1)
    # A place means something only in a camera's view.
    in_view = torch.cat([xyz, _softened(step[:, 2:] / size)], 1) * is_frame
    clues = torch.cat([0.7 * look, normal, _softened(signed), in_view, coverage, 1 - coverage], 1)
    return Described(look, detail, normal, clues)


def _softened(values: Tensor) -> Tensor:
    """Small values are magnified, and large ones grow as their square root."""
    magnified = 2 * _GAIN * values
    return magnified * (1 + magnified.abs()).rsqrt()


def lambert(normal: Tensor, light: Tensor) -> Tensor:
    """The cosine to the light, and the log shading that follows from it alone."""
    cosine = (normal * light).sum(1, keepdim=True)
    return torch.cat([cosine, lambert_shading(cosine)], 1)
