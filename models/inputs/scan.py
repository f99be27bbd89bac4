"""A user's coloured cloud, checked, and prepared as if a camera had seen it.

Only a sample and some voxel means are ever held for the whole cloud; the rest goes by chunks.
Within a chunk, values are (3, N) planes.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops import InputError
from pointops.models.base.arguments import (
    as_tensor,
    as_triple,
    check_color_space,
    check_color_type,
    check_srgb_range,
)
from pointops.models.base.cells import interpolate, merged_cells, offsets_of
from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.color import is_lit, linear_color
from pointops.models.base.planes import has_position, transposed, unit_planes
from pointops.models.base.statistics import rows_of_ranks, sample_ranks
from pointops.models.inputs.background import Backdrop, Gaps, ranges_of
from pointops.models.inputs.exposure import Meter
from pointops.models.inputs.preparation import Placement, Preparation

_WIDEST_VIEW = 2.0  # the tangent of the angle from the axis that a camera can cover
_STRAYS = 0.01  # the share of points that may lie outside it
_NORMAL_CELL = 0.025  # in prepared units: normals come from means, whatever the cloud's density
_MOST_CELLS = 200_000


class Columns(NamedTuple):
    """(N, 3) arrays or tensors, which are read only a chunk at a time."""

    xyz: Any
    color: Any  # floats, or whole numbers of 8 or 16 bits
    normals: Any = None


def split_columns(points: Any, normals: Any) -> Columns:
    points = points if isinstance(points, Tensor) else np.asarray(points)
    dtype = as_tensor(points[:0] if points.ndim else points).dtype
    if points.ndim != 2 or points.shape[1] != 6 or not dtype.is_floating_point:
        raise InputError(
            "points must be floating-point (N, 6) rows of x, y, z, r, g, b, "
            f"got {tuple(points.shape)} {dtype}"
        )
    if normals is not None:
        normals = normals if isinstance(normals, Tensor) else np.asarray(normals)
        if tuple(normals.shape) != (len(points), 3):
            raise InputError(f"normals must be {(len(points), 3)}, got {tuple(normals.shape)}")
    return Columns(points[:, :3], points[:, 3:], normals)


class Scan:
    """The (N, 3) layers that a network reads, in the frame of a camera that looks at the cloud."""

    def __init__(
        self,
        columns: Columns,
        color_space: str | None,
        viewpoint: Any,
        settings: Preparation,
        stream: Stream,
    ) -> None:
        self._stream, self._columns, self._is_srgb = stream, columns, color_space != "linear"
        xyz, color = as_tensor(columns.xyz[:0]), as_tensor(columns.color[:0])
        check_color_type(color.dtype)
        check_color_space(color_space, color.dtype)
        kinds = [[xyz.dtype == torch.float64 and stream.count > 0, columns.normals is None]]
        is_double, lacks_normals = stream.gather(torch.tensor(kinds)).unbind(1)
        if lacks_normals.any() != lacks_normals.all():
            raise InputError("give normals in every process, or in none")
        dtype = torch.float64 if is_double.any() else torch.float32
        self.points, self.present = stream.new_layer(dtype, 3), stream.new_layer(torch.bool)
        self.placed, self.color, self.normals = (
            stream.new_layer(torch.float32, 3) for _ in range(3)
        )
        like = torch.empty(0, dtype=dtype, device=stream.device)
        self._origin = as_triple([0, 0, 0] if viewpoint is None else viewpoint, "viewpoint", like)
        are_lit = self._read()

        self._backdrop = Backdrop(self._sampled_positions(self.present).T)
        self.on_backdrop = self._find_backdrop(are_lit) if self._backdrop.exists else None
        shown = self.present if self.on_backdrop is None else self.present & ~self.on_backdrop
        lit = self._sample_of(are_lit)
        self._sample = self._sample_of(shown) if lit is None else lit
        self.meter = Meter(self._gathered(self.color, self._sample), settings)
        relative = self._sampled_positions(shown)
        self._gaps = Gaps(ranges_of(relative.T))
        relative = self._without_gaps(relative.T).T
        self.view = _look_along(F.normalize(relative, eps=1e-30).mean(0))
        self._place(self.view @ relative.T, settings)
        if columns.normals is None:
            self._estimate_normals(settings.k)
        else:
            self._take_normals(columns.normals)

    def sampled(self, layer: Tensor) -> Tensor:
        """A layer at rows spread evenly over what the exposure is for, in all processes."""
        return self._gathered(layer, self._sample)[self.meter.rows]

    def given_color(self, chunk: slice) -> Tensor:
        return linear_color(as_tensor(self._columns.color[chunk]), self._is_srgb)

    def rows(self, chunk: slice) -> tuple[Tensor, Tensor]:
        device = self._stream.device
        points = torch.cat([self.placed[chunk], self.color[chunk]], 1)
        return points.to(device), self.normals[chunk].to(device)

    def _sample_of(self, selected: Tensor) -> Tensor | None:
        """This process's part of a sample of the selected rows, or None if no process has any."""
        before, total = self._stream.sum_before(selected.count_nonzero())
        ranks = sample_ranks(total) - before
        rows = rows_of_ranks(selected, ranks)
        return rows[(ranks >= 0) & (rows < len(selected))] if total else None

    def _gathered(self, layer: Tensor, rows: Tensor | None) -> Tensor:
        return self._stream.gather(layer[rows]).to(self._stream.device)

    def _sampled_positions(self, selected: Tensor) -> Tensor:
        if (rows := self._sample_of(selected)) is None:
            raise InputError(
                "the cloud has no point with a finite position, other than the viewpoint"
            )
        return self._gathered(self.points, rows) - self._origin

    def _planes(self, values: Any, chunk: slice) -> Tensor:
        return transposed(as_tensor(values[chunk]).to(self._stream.device))

    def _read(self) -> Tensor:
        """Returns which points are not black."""
        columns, is_srgb = self._columns, self._is_srgb
        are_lit = self._stream.new_layer(torch.bool)
        largest = torch.zeros(1, device=self._stream.device)
        for chunk in self._stream.chunks("Reading", Chunk.SMALL):
            xyz = self._planes(columns.xyz, chunk).to(self._origin.dtype)
            # Depth cameras store a hole as the camera's own position.
            present = has_position(xyz.T) & (xyz != self._origin[:, None]).any(0)
            stored = self._planes(columns.color, chunk)
            if stored.is_floating_point():
                sizes = stored.abs().where(present, 0).flatten()
                largest = torch.cat([largest, sizes.float()]).amax(0, keepdim=True)
            self.points[chunk], self.present[chunk] = xyz.where(present, 0).T, present
            color = linear_color(stored, is_srgb).where(present, 0)
            self.color[chunk], are_lit[chunk] = color.T, is_lit(color, 0, is_srgb)
        largest = self._stream.gather(largest).amax()
        if not largest.isfinite():
            raise InputError("the colours hold NaN or infinity; make those points' xyz NaN")
        if is_srgb:
            check_srgb_range(largest)
        return are_lit

    def _find_backdrop(self, are_lit: Tensor) -> Tensor:
        """Its points no longer count as lit."""
        found = self._stream.new_layer(torch.bool)
        for chunk in self._stream.chunks("Finding the backdrop", Chunk.SMALL):
            found[chunk] = self._backdrop.holds(self._relative(chunk))
            are_lit[chunk] &= ~found[chunk]
        return found

    def _relative(self, chunk: slice) -> Tensor:
        xyz = self._planes(self.points, chunk) - self._origin[:, None]
        return xyz.where(self.present[chunk].to(xyz.device), torch.nan)

    def _without_gaps(self, xyz: Tensor) -> Tensor:
        if not self._gaps.exist:
            return xyz
        return xyz / (ranges := ranges_of(xyz)) * self._gaps.closed(ranges)

    def _in_camera(self, chunk: slice) -> Tensor:
        xyz = self.view @ self._without_gaps(self._relative(chunk))
        if self.on_backdrop is not None:
            xyz.masked_fill_(self.on_backdrop[chunk].to(xyz.device), torch.nan)
        return xyz

    def _place(self, sampled: Tensor, settings: Preparation) -> None:
        """A cloud that fits in a camera's view is placed as a frame is."""
        in_view = (sampled[2] > _nearest_in_view(sampled)).float().mean() > 1 - _STRAYS
        perspective = settings.perspective and bool(in_view)

        def seen(xyz: Tensor) -> Tensor:
            if perspective:
                xyz[2] = xyz[2].maximum(_nearest_in_view(xyz)).clamp(min=1e-30)
            return xyz

        place = Placement(seen(sampled), settings, perspective)
        for chunk in self._stream.chunks("Placing", Chunk.SMALL):
            self.placed[chunk] = place(seen(self._in_camera(chunk))).T
            self.color[chunk] = self.meter.exposed(self.color[chunk].to(self._stream.device))

    def _estimate_normals(self, k: int) -> None:
        def both(chunk: slice) -> Tensor:
            return transposed(torch.cat([self._planes(self.placed, chunk), self._in_camera(chunk)]))

        parts = map(both, self._stream.chunks("Averaging", Chunk.MEDIUM))
        [cells] = merged_cells(parts, _NORMAL_CELL, [(0, 0, 0)], _MOST_CELLS, self._stream)
        planes = pointops.estimate_normals(cells.rows[:, 3:], k)
        for chunk in self._stream.chunks("Finding normals", Chunk.SMALL):
            placed = self.placed[chunk].to(planes)
            normals = transposed(interpolate(cells, planes, placed, offsets_of(placed)))
            self._store_normals(chunk, normals.where(has_position(placed), 0))

    def _take_normals(self, normals: Any) -> None:
        for chunk in self._stream.chunks("Reading normals", Chunk.SMALL):
            given = self._planes(normals, chunk).to(self.view.dtype)
            self._store_normals(chunk, unit_planes(self.view @ given).nan_to_num(0))

    def _store_normals(self, chunk: slice, normals: Tensor) -> None:
        xyz = self._in_camera(chunk)
        toward_camera = -unit_planes(xyz / xyz.abs().amax(0))  # decides where there is no plane
        if self.on_backdrop is not None:
            plain = self.view @ self._backdrop.normals(self._relative(chunk))
            toward_camera = plain.where(self.on_backdrop[chunk].to(xyz.device), toward_camera)
        self.normals[chunk] = unit_planes(normals + 1e-6 * toward_camera).nan_to_num(0).T


def _nearest_in_view(xyz: Tensor) -> Tensor:
    return xyz[:2].abs().amax(0) / _WIDEST_VIEW


def _look_along(mean_direction: Tensor) -> Tensor:
    """The networks expect y to point down. A cloud ahead on z is taken to be in a camera's frame.

    One ahead on -z is in OpenGL's, and any other has z up.
    """
    x, y, z = mean_direction.tolist()
    if abs(z) > max(abs(x), abs(y), 0.5):
        return mean_direction.new_tensor([1, 1, 1] if z > 0 else [1, -1, -1]).diag()
    forward = F.normalize(mean_direction.new_tensor([x + 1e-9, y, z / 2]), dim=0)
    right = F.normalize(torch.linalg.cross(forward, forward.new_tensor([0, 0, 1])), dim=0)
    return torch.stack([right, torch.linalg.cross(forward, right), forward])
