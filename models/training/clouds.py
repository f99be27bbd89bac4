"""From a labelled frame to the labelled cloud that is cached: prepared once, then sampled.

A cloud's rows hold six triples: xyz, colour, normal, albedo, shading and light (zero if unknown).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops.models.data.example import Example
from pointops.models.inputs.frame import as_frame
from pointops.models.inputs.preparation import Preparation, prepare_frame
from pointops.models.training.labels import albedo_and_shading, checked_rows

XYZ, COLOR, NORMAL, ALBEDO, SHADING, LIGHT = range(6)
LabelledCloud = dict[str, Tensor]


def labelled_grid(example: Example, preparation: Preparation) -> tuple[Tensor, Tensor]:
    """(H, W, 18) rows, zero outside the (H, W) mask."""
    frame = as_frame(
        example.image, example.depth, example.intrinsics, "linear", example.mask, "cpu"
    )
    prepared = prepare_frame(frame, preparation)
    assert frame.mask is not None
    labels = albedo_and_shading(example, frame.mask, prepared.sample, preparation.brightness)
    light = (
        torch.zeros_like(prepared.normals)
        if example.light is None
        else F.normalize(checked_rows(example.light, "light", frame.mask))
    )
    grid = torch.cat([prepared.points, prepared.normals, *labels, light], 1)
    mask = frame.mask & ~prepared.on_backdrop
    return grid.unflatten(0, mask.shape).where(mask[..., None], 0), mask


def by_voxels(grid: Tensor, mask: Tensor, voxel_size: float) -> LabelledCloud:
    """The paper's sampling of objects."""
    return {"rows": _with_unit_directions(pointops.voxel_downsample(grid[mask], voxel_size).points)}


def whole(grid: Tensor, mask: Tensor, most_points: int) -> LabelledCloud:
    """Every pixel, or a random choice of them."""
    rows, generator = grid[mask], torch.Generator().manual_seed(0)
    return {
        "rows": rows[torch.randperm(len(rows), generator=generator)[:most_points].sort().values]
    }


def by_averaging(grid: Tensor, mask: Tensor, size: int) -> LabelledCloud:
    """The paper's sampling of scenes: the mean of each cell of a size x size grid."""
    planes = torch.cat([grid, mask[..., None]], -1).permute(2, 0, 1)
    sums = F.adaptive_avg_pool2d(
        planes, (min(size, mask.shape[0]), min(size, mask.shape[1]))
    ).permute(1, 2, 0)
    cloud = _on_grid(sums[..., :-1] / sums[..., -1:], sums[..., -1] > 0)
    return cloud | {"rows": _with_unit_directions(cloud["rows"])}


def by_stride(grid: Tensor, mask: Tensor, most_points: int) -> LabelledCloud:
    """Unaltered pixels, as inference sees them, for validation."""
    stride = int((mask.sum() / most_points).sqrt().ceil())
    return _on_grid(grid[::stride, ::stride], mask[::stride, ::stride])


def at_random(grid: Tensor, mask: Tensor, count: int) -> LabelledCloud:
    """A pool to draw small clouds from, and the corners of the frame's hull.

    A pooled feature grows with the number of points, because its maxima lie at those corners. With
    some of them in every small cloud, it looks as it will for a whole frame.
    """
    generator, rows = torch.Generator().manual_seed(0), grid[mask]
    xyz, color, normals, *_ = rows.split(3, 1)
    corners = [
        (inputs @ torch.randn((inputs.shape[1], directions), generator=generator)).argmax(0)
        for inputs, directions in ((torch.cat([xyz, color], 1), 400), (normals, 100))
    ]
    pool = torch.randperm(len(rows), generator=generator)[:count]
    return {"rows": rows[pool], "corners": rows[torch.cat(corners).unique()]}


def _on_grid(grid: Tensor, mask: Tensor) -> LabelledCloud:
    """Rows, with the pairs of them that are next to each other, and the mask that lays them out."""
    number = mask.flatten().cumsum(0).view_as(mask).where(mask, 0) - 1
    across, down = (
        torch.stack([number[:, :-1], number[:, 1:]], -1),
        torch.stack([number[:-1], number[1:]], -1),
    )
    pairs = torch.cat([across.flatten(0, 1), down.flatten(0, 1)])
    return {
        "rows": grid[mask],
        "pairs": pairs[(pairs >= 0).all(1)].int(),
        "mask": mask.contiguous(),
    }


def _with_unit_directions(rows: Tensor) -> Tensor:
    triples = rows.unflatten(1, (6, 3)).clone()
    triples[:, [NORMAL, LIGHT]] = F.normalize(triples[:, [NORMAL, LIGHT]], dim=-1)
    return triples.flatten(1)
