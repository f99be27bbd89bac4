"""The two ways to put a cloud before a network: as a camera's frame, or upright at its own scale.

A chunk's values are (3, N) planes, and results are in the axes of `view`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.chunks import Chunk
from pointops.models.base.planes import has_position, transposed, unit_planes
from pointops.models.inputs.background import Backdrop, Gaps, ranges_of
from pointops.models.inputs.preparation import Placement, Preparation
from pointops.models.inputs.scans import sight
from pointops.models.inputs.scans.grains import Grains, grain_size, some_of, without_strays
from pointops.models.inputs.scans.normals import (
    CONSISTENT,
    FACING_ORIGIN,
    NormalField,
    normal_field,
    with_consistent_signs,
)
from pointops.models.inputs.scans.reading import StoredCloud
from pointops.models.inputs.scans.scale import MOST_CELLS, local_cell_size
from pointops.models.inputs.scans.upright import facing_view, name_of, up_from_planes

_COARSEST_NORMALS = 0.025  # of a view, in prepared units
_GRAINS = (MOST_CELLS, 4 * MOST_CELLS)  # the second, if the first cannot resolve a scan
_FARTHEST = 1e12  # in grains; squared distances must stay finite
_OFF_GRID = 0.37  # in grains; keeps voxels' boundaries from round numbers, where walls lie
_EVEN_SAMPLE = 4096
_NO_PLANE = 1e-6  # the weight of the normal that a point gets where its neighbours define none


class Layout(Protocol):
    view: Tensor  # rows of right, down and forward
    on_backdrop: Tensor | None
    side: str  # that estimated normals face
    assumptions: dict[str, str]

    def placed(self, chunk: slice) -> Tensor:
        """In prepared units, with NaN for what the network is not to see."""

    def estimated_normals(self, chunk: slice, placed: Tensor) -> Tensor | None:
        """None if the cloud's own are all that is needed."""


def _needs_normals(cloud: StoredCloud) -> bool:
    return cloud.given_normals < cloud.count or not cloud.have_signs


def _grains_of(
    cloud: StoredCloud, planes: Callable[[slice], Tensor], size: float, most: int
) -> Grains:
    parts = (transposed(planes(x).float()) for x in cloud.stream.chunks("Averaging", Chunk.LARGE))
    return Grains(parts, size, 2 * most, cloud.stream)


class OneView:
    """What a camera at the cloud's origin saw. It is prepared as a frame is."""

    side = FACING_ORIGIN

    def __init__(self, cloud: StoredCloud, up: Tensor | None, settings: Preparation) -> None:
        self._cloud, self._settings = cloud, settings
        cloud.sample_by_direction()
        self._backdrop = Backdrop(self._sampled(cloud.present))
        self.on_backdrop = self._find_backdrop() if self._backdrop.exists else None
        shown = cloud.present if self.on_backdrop is None else cloud.present & ~self.on_backdrop
        sampled = self._sampled(shown)
        self._gaps = Gaps(ranges_of(sampled))
        sampled = self._without_gaps(sampled)
        self.view = sight.look_along(F.normalize(sampled, dim=0, eps=1e-30).mean(1), up)
        self._sample = self.view @ sampled
        self.fits_in_view = sight.fits_in_view(self._sample.T)
        self._place = Placement(self._seen(self._sample), settings, settings.perspective)
        source = " (assumed: that of a camera at the viewpoint)"
        self.assumptions = {"up": name_of(-self.view[1]) + source if up is None else name_of(up)}

    def placed(self, chunk: slice) -> Tensor:
        return self._place(self._seen(self._in_camera(chunk))).float()

    def estimated_normals(self, chunk: slice, placed: Tensor) -> Tensor | None:
        if not _needs_normals(self._cloud):
            return None
        normals = transposed(self._normals_at(transposed(placed))).where(has_position(placed.T), 0)
        xyz = self._in_camera(chunk)
        otherwise = -unit_planes(xyz / xyz.abs().amax(0))
        if self.on_backdrop is not None:
            plain = self.view @ self._backdrop.normals(self._relative(chunk))
            otherwise = plain.where(self.on_backdrop[chunk].to(xyz.device), otherwise)
        return unit_planes(normals + _NO_PLANE * otherwise.float()).nan_to_num(0)

    @cached_property
    def _normals_at(self) -> Callable[[Tensor], Tensor]:
        """Its voxels are those of the placed points, which widen with distance."""

        def both(chunk: slice) -> Tensor:
            return torch.cat([self.placed(chunk), self._in_camera(chunk) / typical])

        cloud, typical = self._cloud, self._sample[2].median()
        size = grain_size(self._place(self._seen(self._sample)).T, cloud.count, MOST_CELLS)
        grains = _grains_of(cloud, both, size, MOST_CELLS)
        return normal_field(grains, _COARSEST_NORMALS, slice(3, 6), self._settings.k).reader(
            cloud.count
        )

    def _sampled(self, selected: Tensor) -> Tensor:
        cloud = self._cloud
        return (cloud.sample(selected).repeated().of(cloud.points) - cloud.origin).T

    def _find_backdrop(self) -> Tensor:
        found = self._cloud.stream.new_layer(torch.bool)
        for chunk in self._cloud.stream.chunks("Finding the backdrop", Chunk.SMALL):
            found[chunk] = self._backdrop.holds(self._relative(chunk))
        return found

    def _relative(self, chunk: slice) -> Tensor:
        return self._cloud.about(self._cloud.origin, chunk)

    def _without_gaps(self, xyz: Tensor) -> Tensor:
        if not self._gaps.exist:
            return xyz
        return xyz / (ranges := ranges_of(xyz)) * self._gaps.closed(ranges)

    def _in_camera(self, chunk: slice) -> Tensor:
        xyz = self.view @ self._without_gaps(self._relative(chunk))
        if self.on_backdrop is not None:
            xyz.masked_fill_(self.on_backdrop[chunk].to(xyz.device), torch.nan)
        return xyz

    def _seen(self, xyz: Tensor) -> Tensor:
        """Strays beside or behind the camera are brought into its view."""
        if not self._settings.perspective:
            return xyz
        depth = xyz[2].maximum(sight.nearest_in_view(xyz)).clamp(min=1e-30)
        return torch.cat([xyz[:2], depth[None]])


class WholeScan:
    """Any other cloud. `is_seen` says that all of it is in sight of its origin, as a lidar's is.

    Without a `cell_size`, all of it is scaled to the size of a frame.
    """

    on_backdrop: Tensor | None = None

    def __init__(
        self,
        cloud: StoredCloud,
        up: Tensor | None,
        settings: Preparation,
        cell_size: float | None,
        is_seen: bool,
        has_viewpoint: bool,
    ) -> None:
        self._cloud = cloud
        grains, cell = self._survey()
        field = self._normals_at = None
        cells = grains[grains.level_of(cell)]
        rows = without_strays(cells.rows)
        if _needs_normals(cloud):
            field = normal_field(grains, cell, slice(3), settings.k)
            field = self._with_signs(field, up, is_seen, has_viewpoint)
            self._normals_at = field.reader(cloud.count)
        middle, rows = rows[:, :3].double().mean(0), some_of(cells, rows, _EVEN_SAMPLE)
        xyz, normals = rows[:, :3].contiguous(), rows[:, 3:]
        if field is not None and not (cloud.have_signs and 2 * cloud.given_normals > cloud.count):
            normals = field.nearest(xyz)
        xyz, normals = xyz.double(), F.normalize(normals.double())

        source = ""
        if up is None:
            up, source = up_from_planes(xyz, normals), " (assumed from the scene's planes)"
        if up is None:
            up, source = xyz.new_tensor([0, 0, 1]), " (assumed: the cloud shows no floor)"
        view = facing_view(normals, up)
        self.view, self._middle = view.to(cloud.origin), middle.to(cloud.origin)[:, None]
        self.side = FACING_ORIGIN if is_seen else CONSISTENT
        self.assumptions = {"up": name_of(up) + source}
        self._place: Callable[[Tensor], Tensor]
        if cell_size is None:
            self._place = Placement((view @ (xyz - middle).T).to(self.view), settings, False)
        else:
            self._place = lambda planes: planes * (cell_size / cell)
            self.assumptions["scale"] = f"cells of {cell * self._unit:.2g} in the input's unit"

    def _survey(self) -> tuple[Grains, float]:
        """Sets a unit and a centre, on a grid that a stray point does not move."""
        cloud = self._cloud
        sampled = cloud.sample(cloud.present).of(cloud.points)
        for most in _GRAINS:
            self._unit = grain_size(sampled, cloud.count, most)
            step = 1024 * self._unit
            middle = (sampled.double().median(0).values / step).round() * step
            self._center = middle.to(cloud.origin)
            grains = _grains_of(cloud, self._with_given_normals, 1.0, most)
            cell = local_cell_size(grains)
            if cell > 2 * grains.size or cloud.count < most / 4:
                break
        return grains, cell

    def _in_grains(self, chunk: slice) -> Tensor:
        xyz = self._cloud.about(self._center, chunk) / self._unit + _OFF_GRID
        return xyz.clamp_(-_FARTHEST, _FARTHEST)

    def _with_given_normals(self, chunk: slice) -> Tensor:
        cloud, xyz = self._cloud, self._in_grains(chunk).float()
        return torch.cat([xyz, cloud.planes(cloud.normals, chunk)]) if cloud.given_normals else xyz

    def _with_signs(
        self, field: NormalField, up: Tensor | None, is_seen: bool, has_viewpoint: bool
    ) -> NormalField:
        xyz = field.cells.rows[:, :3]
        origin = ((self._cloud.origin - self._center) / self._unit + _OFF_GRID).to(xyz)
        if is_seen:
            faces_away = (field.normals * (xyz - origin)).sum(1, keepdim=True) > 0
            return field._replace(normals=field.normals.where(~faces_away, -field.normals))
        return with_consistent_signs(field, self._unit, origin if has_viewpoint else None, up)

    def placed(self, chunk: slice) -> Tensor:
        return self._place(self.view @ (self._in_grains(chunk) - self._middle)).float()

    def estimated_normals(self, chunk: slice, placed: Tensor) -> Tensor | None:
        if self._normals_at is None:
            return None
        found = self._normals_at(transposed(self._in_grains(chunk).float()))
        normals = self.view.float() @ transposed(found)
        normals[1] -= _NO_PLANE
        return unit_planes(normals).where(has_position(placed.T), 0)
