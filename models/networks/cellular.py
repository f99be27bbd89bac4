"""What the networks share that work on a cloud's cells, which each point then reads."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.cells import Cells, Shifts, cell_means, merged_cells
from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.devices import full_precision
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import (
    PointNetwork,
    Prediction,
    Reader,
    Rows,
    check_inputs,
    read_in_chunks,
)
from pointops.nn import SharedMLP

_MOST_CELLS = 40_000  # of 15 KB each; a frame has about 4,000, and a filled cube 35,000


class Context(NamedTuple):
    cells: Cells
    features: Tensor


def lambert_shading(cosine: Tensor) -> Tensor:
    """The log shading that follows from the cosine to the light alone."""
    return (1.5 * cosine.relu() + 0.1).log()


class CellNetwork(PointNetwork):
    """Takes and returns what `PoIntNet` does, with albedo x shading tied to the colour.

    Its configuration has a `cell_size`.
    """

    reading_chunk = Chunk.SMALL
    preparation = Preparation(perspective=True, position_limit=4.0, color_limit=64.0)
    shader: SharedMLP

    @staticmethod
    def new_shader() -> SharedMLP:
        return SharedMLP.head([7, 32, 32, 1])

    def precision(self, data: Tensor) -> AbstractContextManager:
        return full_precision(data)

    def shifts(self) -> Shifts:
        """The placements of the voxel grid."""
        raise NotImplementedError

    def described(self, points: Tensor, normals: Tensor) -> Tensor:
        """The rows, xyz first, whose means are the cells."""
        raise NotImplementedError

    def context_of(self, finest: list[Cells]) -> Context:
        """From the cells of each placement."""
        raise NotImplementedError

    def read(
        self, context: Context, points: Tensor, normals: Tensor, offsets: Tensor
    ) -> Prediction:
        """The result at any points of the surveyed clouds."""
        raise NotImplementedError

    def forward(
        self, points: Tensor, normals: Tensor, offsets: Tensor | Sequence[int] | None = None
    ) -> Prediction:
        check_inputs(points, normals)
        if offsets is None:
            clouds = points.shape[0] if points.dim() == 3 else 1
            offsets = [cloud * points.shape[-2] for cloud in range(clouds + 1)]
        elif points.dim() != 2:
            raise InputError(f"offsets go with packed (N, 6) points, got {tuple(points.shape)}")
        starts = torch.as_tensor(offsets, device=points.device)
        rows, facing = points.reshape(-1, 6), normals.reshape(-1, 3)
        chunks = Stream(len(rows), rows.device).chunks("", self.reading_chunk)
        result = read_in_chunks(
            self._reader(self.survey(rows, facing, starts), starts),
            lambda chunk: (rows[chunk], facing[chunk]),
            [slice(0, None)] if self.training else chunks,  # batch statistics need all rows
            Prediction(*(rows.new_empty(facing.shape) for _ in Prediction._fields)),
        )
        return Prediction(*(layer.view(normals.shape) for layer in result))

    def survey(self, points: Tensor, normals: Tensor, offsets: Tensor) -> Context:
        """The context of packed clouds."""
        rows, size = self.described(points, normals), self.configuration.cell_size
        return self.context_of(cell_means(rows, offsets, size, self.shifts()))

    def survey_stream(self, stream: Stream, rows: Rows, scratch: Tensor) -> Reader:
        parts = (self.described(*rows(x)) for x in stream.chunks("Surveying", Chunk.MEDIUM))
        size = self.configuration.cell_size
        cells = merged_cells(parts, size, self.shifts(), _MOST_CELLS, stream)
        starts = torch.tensor([0, stream.count], device=stream.device)
        return self._reader(self.context_of(cells), starts)

    def _reader(self, context: Context, offsets: Tensor) -> Reader:
        def read(chunk: slice, points: Tensor, normals: Tensor) -> Prediction:
            within_chunk = (offsets - chunk.start).clamp(0, len(points))
            return self.read(context, points, normals, within_chunk)

        return read

    def shade_with(self, light: Tensor, normals: Tensor, mask: Tensor | None = None) -> Tensor:
        facing = (light * normals).sum(-1, keepdim=True)
        grey = self.shader(torch.cat([light, normals, facing], -1), mask=mask)
        return grey.expand_as(normals)
