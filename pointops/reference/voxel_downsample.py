import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.clouds import is_present, row_ranges


def voxel_downsample(
    points: Tensor, offsets: Tensor | None, voxel_size: float
) -> tuple[Tensor, Tensor, Tensor]:
    xyz = points.detach().flatten(0, 1)[:, :3].double()
    inverse = torch.full(xyz.shape[:1], -1, device=points.device)
    size = xyz.new_full((), voxel_size)  # CUDA would invert a number first, and round otherwise
    cell_offsets = [0]
    for begin, end in row_ranges(Batch(points, offsets)):
        rows = begin + is_present(xyz[begin:end]).nonzero()[:, 0]
        cells, cell = (xyz[rows] / size).floor().unique(dim=0, return_inverse=True)
        first_rows = rows.new_full((len(cells),), end).scatter_reduce(0, cell, rows, "amin")
        inverse[rows] = cell_offsets[-1] + first_rows.argsort().argsort()[cell]
        cell_offsets.append(cell_offsets[-1] + len(cells))
    inverse = inverse.reshape(points.shape[:2])
    return cell_means(points, inverse, cell_offsets[-1]), inverse, inverse.new_tensor(cell_offsets)


def cell_means(points: Tensor, inverse: Tensor, cells: int) -> Tensor:
    rows, slots = points.flatten(0, 1).double(), inverse.flatten() + 1  # slot 0 takes absent rows
    counted = torch.nn.functional.pad(rows, (0, 1), value=1)
    sums = counted.new_zeros((cells + 1, counted.shape[1])).index_add(0, slots, counted)[1:]
    return (sums[:, :-1] / sums[:, -1:]).to(points.dtype)
