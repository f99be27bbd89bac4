from typing import NamedTuple

import torch
from torch import Tensor

from pointops.arguments import Batch, Offsets, as_points, as_positive
from pointops.backend import launch
from pointops.ops.registry import Op
from pointops.reference import voxel_downsample as reference


class Voxels(NamedTuple):
    points: Tensor
    inverse: Tensor
    offsets: Tensor


def voxel_downsample(points: Tensor, voxel_size: float, *, offsets: Offsets = None) -> Voxels:
    """Averages the rows in each cell floor(xyz / voxel_size), which is computed in float64.

    The result is always packed, with each cloud's cells in order of first appearance. `inverse`
    gives each input row's row in the result, or -1 if it is absent.
    """
    size = as_positive(voxel_size, "voxel_size")
    means, inverse, cell_offsets = _op(*as_points(points, offsets), size)
    return Voxels(means, inverse.reshape(points.shape[:-1]), cell_offsets)


def _allocate_numbers(points: Tensor, offsets: Tensor | None) -> tuple[Tensor, Tensor]:
    return (
        points.new_empty(points.shape[:2], dtype=torch.int64),
        points.new_empty(Batch(points, offsets).clouds + 1, dtype=torch.int64),
    )


def _fake(points: Tensor, offsets: Tensor | None, voxel_size: float) -> tuple[Tensor, ...]:
    cells = torch.library.get_ctx().new_dynamic_size()
    return points.new_empty((cells, points.shape[2])), *_allocate_numbers(points, offsets)


def _run(points: Tensor, offsets: Tensor | None, voxel_size: float) -> tuple[Tensor, ...]:
    Batch(points, offsets).check_offsets()
    inverse, cell_offsets = _allocate_numbers(points, offsets)
    launch("voxel_assign", points, offsets, voxel_size, inverse, cell_offsets)
    means = points.new_empty((int(cell_offsets[-1]), points.shape[2]))
    launch("voxel_average", points, inverse, means)
    return means, inverse, cell_offsets


def _means(outputs: tuple, points: Tensor, *_: object) -> Tensor:
    voxels = Voxels(*outputs)
    return reference.cell_means(points, voxels.inverse, voxels.points.shape[0])


_op = Op(
    "voxel_downsample(Tensor points, Tensor? offsets, float voxel_size) "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _fake,
    reference.voxel_downsample,
    tags=(torch.Tag.cudagraph_unsafe,),  # it waits for the number of cells
)
_op.differentiate_as(_means)
