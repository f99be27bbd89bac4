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
from pointops.models.inputs.exposure import exposed, exposure_gain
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
        self._stream = stream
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
        are_lit = self._read(columns, color_space != "linear")

        if (everywhere := self._sample_of(self.present)) is None:
            raise InputError(
                "the cloud has no point with a finite position, other than the viewpoint"
            )
        lit = self._sample_of(are_lit)
        self._sample = everywhere if lit is None else lit
        relative = stream.gather(self.points[everywhere]).to(stream.device) - self._origin
        self.view = _look_along(F.normalize(relative, eps=1e-30).mean(0))
        self._place(self.view @ relative.T, settings)
        if columns.normals is None:
            self._estimate_normals(settings.k)
        else:
            self._take_normals(columns.normals)

    def sampled(self, layer: Tensor) -> Tensor:
        """A layer at rows spread evenly over all processes' points that are not black."""
        return self._stream.gather(layer[self._sample]).to(self._stream.device)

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

    def _planes(self, values: Any, chunk: slice) -> Tensor:
        return transposed(as_tensor(values[chunk]).to(self._stream.device))

    def _read(self, columns: Columns, is_srgb: bool) -> Tensor:
        """Returns which points are not black."""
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

    def _in_camera(self, chunk: slice) -> Tensor:
        xyz = self.view @ (self._planes(self.points, chunk) - self._origin[:, None])
        return xyz.where(self.present[chunk].to(xyz.device), torch.nan)

    def _place(self, sampled: Tensor, settings: Preparation) -> None:
        """A cloud that fits in a camera's view is placed as a frame is."""
        in_view = (sampled[2] > _nearest_in_view(sampled)).float().mean() > 1 - _STRAYS
        perspective = settings.perspective and bool(in_view)

        def seen(xyz: Tensor) -> Tensor:
            if perspective:
                xyz[2] = xyz[2].maximum(_nearest_in_view(xyz)).clamp(min=1e-30)
            return xyz

        place = Placement(seen(sampled), settings, perspective)
        self.gain = exposure_gain(self.sampled(self.color), settings)
        for chunk in self._stream.chunks("Placing", Chunk.SMALL):
            self.placed[chunk] = place(seen(self._in_camera(chunk))).T
            self.color[chunk] = exposed(self.color[chunk].to(self.gain.device), self.gain, settings)

    def _estimate_normals(self, k: int) -> None:
        def both(chunk: slice) -> Tensor:
            return transposed(torch.cat([self._planes(self.placed, chunk), self._in_camera(chunk)]))

        parts = map(both, self._stream.chunks("Averaging", Chunk.MEDIUM))
        [cells] = merged_cells(parts, _NORMAL_CELL, [(0, 0, 0)], _MOST_CELLS, self._stream)
        planes = pointops.estimate_normals(cells.rows[:, 3:], k)
        for chunk in self._stream.chunks("Finding normals", Chunk.SMALL):
            placed = self.placed[chunk].to(planes)
            self._store_normals(
                chunk, transposed(interpolate(cells, planes, placed, offsets_of(placed)))
            )

    def _take_normals(self, normals: Any) -> None:
        for chunk in self._stream.chunks("Reading normals", Chunk.SMALL):
            given = self._planes(normals, chunk).to(self.view.dtype)
            self._store_normals(chunk, unit_planes(self.view @ given).nan_to_num(0))

    def _store_normals(self, chunk: slice, normals: Tensor) -> None:
        xyz = self._in_camera(chunk)
        toward_camera = -unit_planes(xyz / xyz.abs().amax(0))  # decides where there is no plane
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
