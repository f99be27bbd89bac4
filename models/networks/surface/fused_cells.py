"""surface-net's U-shaped network as one call of the kernels in csrc/core/cells."""

from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops import backend
from pointops.models.networks.surface.rules import RULE
from pointops.models.networks.surface.unet import UNet
from pointops.models.networks.surface.voxels import VoxelLattice, as_rows

MEANS, FIELDS = 10, RULE + 3  # a cell's inputs with its coverage, and its rule with the light


class Tables(NamedTuple):
    """Which cell reads which. Each but `counts` has the rows of one level after another."""

    counts: Tensor
    taps: Tensor
    children: Tensor
    children_shares: Tensor
    parents: Tensor
    parents_shares: Tensor


def run_network(
    network: UNet,
    means: Tensor,
    tables: Tables,
    starts: list[int],
    cell_size: float,
    fields: Tensor,
) -> None:
    """Fills `fields`. A frame's `cell_size` is 0."""
    layers = network.packed(), network.widths, network.blocks
    backend.launch("run_surface_net", means, list(tables), starts, cell_size, *layers, fields)


def run_on_cloud(network: UNet, lattice: VoxelLattice) -> Tensor:
    counts = [len(level.taps) for level in lattice.levels]

    def joined(parts: list[Tensor], before: int = 0, after: int = 0) -> Tensor:
        table = F.pad(torch.cat(parts), (0, 0, before, after))
        return table if table.is_floating_point() else table.int()

    taps = joined([level.taps for level in lattice.levels])
    tables = Tables(
        taps.new_tensor(counts),
        taps,
        *(joined(list(parts), before=counts[0]) for parts in zip(*lattice.to_coarser, strict=True)),
        *(joined(list(parts), after=counts[-1]) for parts in zip(*lattice.to_finer, strict=True)),
    )
    means = as_rows(torch.cat([lattice.means, lattice.coverage], 1))
    fields = means.new_empty((counts[0], FIELDS))
    run_network(network, means, tables, [0, *accumulate(counts)], lattice.cell_size, fields)
    return fields
