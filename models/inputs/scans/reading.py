"""A user's cloud, checked and stored as layers. Within a chunk, values are (3, N) planes."""

from typing import Any

import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.arguments import (
    as_tensor,
    as_triple,
    check_color_space,
    check_color_type,
    check_srgb_range,
)
from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.color import is_lit, linear_color
from pointops.models.base.planes import has_position, transposed, unit_planes
from pointops.models.inputs.scans.columns import Columns
from pointops.models.inputs.scans.lottery import Sample, draw, lots_of

_DIRECTIONS = 16381  # steps from an axis to 45 degrees; a prime, so that no pixel lies on one


class StoredCloud:
    """Its (N, 3) points, linear colours and given normals are zero where there are none."""

    def __init__(
        self, columns: Columns, color_space: str | None, viewpoint: Any, stream: Stream
    ) -> None:
        self.stream, self._columns, self._is_srgb = stream, columns, color_space != "linear"
        xyz, color = as_tensor(columns.xyz[:0]), as_tensor(columns.color[:0])
        check_color_type(color.dtype)
        check_color_space(color_space, color.dtype)
        kinds = [[xyz.dtype == torch.float64 and stream.count > 0, columns.normals is None]]
        is_double, lacks_normals = stream.gather(torch.tensor(kinds)).unbind(1)
        if lacks_normals.any() != lacks_normals.all():
            raise InputError("give normals in every process, or in none")
        dtype = torch.float64 if is_double.any() else torch.float32
        self.points, self.present = stream.new_layer(dtype, 3), stream.new_layer(torch.bool)
        self.color, self.normals = (stream.new_layer(torch.float32, 3) for _ in range(2))
        self.are_lit, self._lots = stream.new_layer(torch.bool), stream.new_layer(torch.int32)
        like = torch.empty(0, dtype=dtype, device=stream.device)
        self.origin = as_triple([0, 0, 0] if viewpoint is None else viewpoint, "viewpoint", like)
        self.have_signs = columns.have_signs
        self.read(has_holes=True)

    def read(self, has_holes: bool) -> None:
        """A depth camera stores a hole as its own position."""
        columns, is_srgb, device = self._columns, self._is_srgb, self.stream.device
        largest, counts = (
            torch.zeros(1, device=device),
            torch.zeros(3, dtype=torch.int64, device=device),
        )
        for chunk in self.stream.chunks("Reading", Chunk.SMALL):
            xyz = self.planes(columns.xyz, chunk).to(self.origin.dtype)
            present = has_position(xyz.T)
            are_holes = (xyz == self.origin[:, None]).all(0) & has_holes
            present &= ~are_holes
            stored = self.planes(columns.color, chunk)
            if stored.is_floating_point():
                sizes = stored.abs().where(present, 0).flatten()
                largest = torch.cat([largest, sizes.float()]).amax(0, keepdim=True)
            self.points[chunk], self.present[chunk] = xyz.where(present, 0).T, present
            color = linear_color(stored, is_srgb).where(present, 0)
            self.color[chunk], self.are_lit[chunk] = color.T, is_lit(color, 0, is_srgb)
            self._lots[chunk] = lots_of(xyz)
            has_normal = self._read_normals(chunk, present)
            counts += torch.stack([x.count_nonzero() for x in (present, are_holes, has_normal)])
        self.count, self.holes, self.given_normals = (
            self.stream.gather(counts[None]).sum(0).tolist()
        )
        largest = self.stream.gather(largest).amax()
        if not largest.isfinite():
            raise InputError("the colours hold NaN or infinity; make those points' xyz NaN")
        if is_srgb:
            check_srgb_range(largest)

    def _read_normals(self, chunk: slice, present: Tensor) -> Tensor:
        if self._columns.normals is None:
            self.normals[chunk] = 0
            return present[:0]
        given = unit_planes(self.planes(self._columns.normals, chunk).float())
        has_normal = has_position(given.T) & present
        self.normals[chunk] = given.where(has_normal, 0).T
        return has_normal

    def sample_by_direction(self) -> None:
        """From now on. The samples of one view then depend on neither its unit nor its depths."""
        for chunk in self.stream.chunks("Sampling", Chunk.SMALL):
            xyz = self.about(self.origin, chunk)
            self._lots[chunk] = lots_of((xyz / xyz.abs().amax(0) * _DIRECTIONS).round().float() + 0)

    def given_color(self, chunk: slice) -> Tensor:
        return linear_color(as_tensor(self._columns.color[chunk]), self._is_srgb)

    def planes(self, values: Any, chunk: slice) -> Tensor:
        return transposed(as_tensor(values[chunk]).to(self.stream.device))

    def about(self, center: Tensor, chunk: slice) -> Tensor:
        """Planes of positions, with NaN for absent points."""
        xyz = self.planes(self.points, chunk) - center[:, None]
        return xyz.where(self.present[chunk].to(xyz.device), torch.nan)

    def sample(self, *choices: Tensor) -> Sample:
        """Of the first mask that selects anything."""
        for selected in choices:
            if sample := draw(self._lots, selected, self.stream):
                return sample
        raise InputError("the cloud has no point with a finite position, other than the viewpoint")
