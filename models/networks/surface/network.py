"""surface-net, and how frames and clouds of any size reach its cells and read their rules."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pointops import backend
from pointops.models.base.cells import SHIFT, Cells, Shifts, interpolate, offsets_of
from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.field import VoxelField
from pointops.models.base.planes import has_position, planes_of_image, transposed, unit_planes
from pointops.models.base.resizing import bounding_box, stretched, working_size
from pointops.models.base.tallies import finest_tally
from pointops.models.base.validation import Validated, within
from pointops.models.networks.base import SHADING_LEVEL, FrameKernels, Prediction, Reader, Rows
from pointops.models.networks.cellular import CellNetwork, Context
from pointops.models.networks.surface.fused_cells import run_on_cloud
from pointops.models.networks.surface.fused_frame import decompose_frame
from pointops.models.networks.surface.lattice import MULTIPLE, PixelLattice
from pointops.models.networks.surface.rules import RULE, split_by
from pointops.models.networks.surface.tiles import scan_fields
from pointops.models.networks.surface.unet import UNet
from pointops.models.networks.surface.voxels import VoxelLattice, as_rows

_MOST_CARRIERS = 8_000_000  # beyond that, they and the cells double in size


@dataclass(frozen=True)
class SurfaceConfiguration(Validated):
    side: int = within(MULTIPLE, 1024, 84)  # of a square with as many cells as a frame gets
    cell_size: float = within(1e-3, 10, 0.025)  # of a cloud's finest, in prepared units
    widths: tuple[int, ...] = within(1, 1024, (32, 64, 128, 192))  # from the finest level
    blocks: tuple[int, ...] = within(1, 16, (1, 3, 4, 3))


class SurfaceNet(CellNetwork):
    name = "surface-net"
    configuration_type = SurfaceConfiguration
    configuration: SurfaceConfiguration
    preparation = replace(CellNetwork.preparation, slope_step=2 / 640)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.cells = UNet(self.configuration.widths, self.configuration.blocks)
        self.shader = self.new_shader()

    def shifts(self) -> Shifts:
        return [SHIFT]

    def described(self, points: Tensor, normals: Tensor) -> Tensor:
        return torch.cat([points, normals], 1)

    def context_of(self, finest: list[Cells]) -> Context:
        [cells] = finest
        if len(cells.rows) == 0:
            return Context(cells, cells.rows.new_zeros((0, RULE + 3)))
        with torch.autocast(cells.rows.device.type, enabled=False):
            lattice = VoxelLattice(cells, len(self.configuration.widths))
        is_trained = torch.is_grad_enabled() or self.training
        if self._has_kernels() and len(cells.offsets) == 2 and not is_trained:
            return Context(cells, run_on_cloud(self.cells, lattice))
        return Context(cells, as_rows(torch.cat(self.cells(lattice), 1)))

    def scan_cell_size(self) -> float:
        return self.configuration.cell_size

    def survey_scan(self, stream: Stream, rows: Rows, scratch: Tensor) -> Reader:
        parts = (self.described(*rows(x)) for x in stream.chunks("Surveying", Chunk.MEDIUM))
        size = self.configuration.cell_size
        tally = finest_tally(parts, size / 2, _MOST_CARRIERS, stream).in_order()
        means = tally.means().float()
        carriers = Cells(means, offsets_of(means), tally.size)

        def run(cells: Cells) -> Tensor:
            return self.context_of([cells._replace(rows=cells.rows.to(self.dtype))]).features

        fields = scan_fields(carriers, 2 * tally.size, self.preparation.brightness, run, stream)
        field = VoxelField(tally.voxels(), tally.size, fields.to(self.dtype))

        def read(chunk: slice, points: Tensor, normals: Tensor) -> Prediction:
            if not field.has_kernels:
                return _at_points(field.at(points[:, :3]), points)
            result = Prediction(*(torch.empty_like(normals) for _ in Prediction._fields))
            xyz, color = (part.contiguous() for part in points.split(3, 1))
            backend.launch(
                "read_cloud_rules", xyz, color, *field.for_kernels, SHADING_LEVEL, *result
            )
            return result

        return read

    def read(
        self, context: Context, points: Tensor, normals: Tensor, offsets: Tensor
    ) -> Prediction:
        return _at_points(interpolate(context.cells, context.features, points, offsets), points)

    def frame_kernels(self) -> FrameKernels | None:
        preparation = self.preparation
        if not (self._has_kernels() and preparation.perspective and preparation.slope_step):
            return None
        return partial(decompose_frame, self.cells, preparation, self.configuration.side)

    def never_waits(self, has_mask: bool) -> bool:
        return self.frame_kernels() is not None

    def _has_kernels(self) -> bool:
        return self.dtype == torch.float32 and not backend.using_reference()

    def split_frame(self, points: Tensor, normals: Tensor, stream: Stream) -> Prediction:
        """The cells are a grid over the mask's box. Its pixels read them a tile at a time."""
        box = bounding_box(mask := has_position(points))
        xyz, color, mask = points[box][..., :3], points[box][..., 3:], mask[box]

        def planes(layer: Tensor, tile: tuple[slice, slice] = (slice(None),) * 2) -> Tensor:
            return planes_of_image(layer[tile].contiguous()).where(mask[tile], 0)[None]

        size = working_size(mask.shape, self.configuration.side, MULTIPLE)
        with self.precision(points):
            parts = (planes(layer).to(self.dtype) for layer in (xyz, color, normals[box]))
            fields = torch.cat(self.cells(PixelLattice(parts, mask[None, None], size)), 1).float()
        result = Prediction(*(torch.zeros_like(normals) for _ in Prediction._fields))
        for tile in stream.tiles("Shading", mask):
            found = _apply(stretched(fields, mask.shape, tile), planes(color, tile))
            for layer, values in zip(result, found, strict=True):
                rows = transposed((values[0] * mask[tile]).flatten(1))
                layer[box][tile] = rows.unflatten(0, mask[tile].shape)
        return result


def _at_points(fields: Tensor, points: Tensor) -> Prediction:
    """`_apply` for rows."""
    xyz, color = transposed(points).split(3)
    is_present = has_position(xyz.T)
    found = _apply(transposed(fields)[None], color.where(is_present, 0)[None])
    return Prediction(*(transposed(layer[0].where(is_present, 0)) for layer in found))


def _apply(fields: Tensor, color: Tensor) -> Prediction:
    """From the rules and the light at each point."""
    rules, light = fields.split([RULE, 3], 1)
    albedo, shading = split_by(rules, color)
    return Prediction(albedo, SHADING_LEVEL * shading, unit_planes(light[0], 1e-12)[None])
