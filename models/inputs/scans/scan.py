"""A cloud as a network reads it: placed before a camera, exposed, and with a normal at each point.

Only a sample and some voxel means are ever held for the whole cloud; the rest goes by chunks.
"""

from typing import Any

import torch
from torch import Tensor

from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.planes import transposed
from pointops.models.inputs.exposure import Meter
from pointops.models.inputs.preparation import Preparation
from pointops.models.inputs.scans.columns import Columns
from pointops.models.inputs.scans.layouts import Layout, OneView, WholeScan
from pointops.models.inputs.scans.normals import describe_normals
from pointops.models.inputs.scans.reading import StoredCloud
from pointops.models.inputs.scans.sight import is_one_view
from pointops.models.inputs.scans.upright import as_up


class Scan:
    """`cell_size` is that of a network which takes any extent, in prepared units."""

    def __init__(
        self,
        columns: Columns,
        color_space: str | None,
        viewpoint: Any,
        up: Any,
        settings: Preparation,
        cell_size: float | None,
        stream: Stream,
    ) -> None:
        up = None if up is None else as_up(up).to(stream.device)
        self._stream, self._has_viewpoint = stream, viewpoint is not None
        self.cloud = cloud = StoredCloud(columns, color_space, viewpoint, stream)
        self.placed = stream.new_layer(torch.float32, 3)
        sample = cloud.sample(cloud.present)
        normals = sample.of(cloud.normals) if cloud.have_signs else None
        is_seen = is_one_view(sample.of(cloud.points) - cloud.origin, normals, self._has_viewpoint)
        if cloud.holes and not is_seen and not self._has_viewpoint:
            cloud.read(has_holes=False)
        self.layout: Layout
        if is_seen and (seen := OneView(cloud, up, settings)).fits_in_view:
            self.layout = seen
        else:
            self.layout = WholeScan(cloud, up, settings, cell_size, is_seen, self._has_viewpoint)
        self.view, self.on_backdrop = self.layout.view, self.layout.on_backdrop
        self.is_whole = isinstance(self.layout, WholeScan)

        shown = cloud.present if self.on_backdrop is None else cloud.present & ~self.on_backdrop
        self._sample = cloud.sample(cloud.are_lit & shown, shown).repeated()
        self.meter = Meter(self._sample.of(cloud.color), settings)
        for chunk in stream.chunks("Placing", Chunk.SMALL):
            self._place(chunk)

    def _place(self, chunk: slice) -> None:
        cloud, layout = self.cloud, self.layout
        placed = layout.placed(chunk)
        self.placed[chunk] = placed.T
        cloud.color[chunk] = self.meter.exposed(cloud.color[chunk].to(placed.device))
        normals = self.view.float() @ cloud.planes(cloud.normals, chunk)
        if (estimated := layout.estimated_normals(chunk, placed)) is not None:
            if not cloud.have_signs:
                normals = normals.where((normals * estimated).sum(0) >= 0, -normals)
            normals = normals.where(normals.any(0), estimated) if cloud.given_normals else estimated
        cloud.normals[chunk] = normals.T

    def sampled(self, layer: Tensor) -> Tensor:
        """A layer at rows spread evenly over what the exposure is for, in all processes."""
        return self._sample.of(layer)[self.meter.rows]

    def rows(self, chunk: slice) -> tuple[Tensor, Tensor]:
        device = self._stream.device
        points = torch.cat([self.placed[chunk], self.cloud.color[chunk]], 1)
        return points.to(device), self.cloud.normals[chunk].to(device)

    def own_normals(self, chunk: slice) -> Tensor:
        """In the input's coordinates. Unless it had signs, they face a stated viewpoint."""
        cloud = self.cloud
        normals = self.view.T.float() @ cloud.planes(cloud.normals, chunk)
        if self._has_viewpoint and not (cloud.given_normals and cloud.have_signs):
            faces_away = (normals * cloud.about(cloud.origin, chunk)).sum(0) > 0
            normals = normals.where(~faces_away, -normals)
        return transposed(normals)

    def assumptions(self) -> dict[str, str]:
        cloud = self.cloud
        side = "facing the viewpoint" if self._has_viewpoint else self.layout.side
        missing = cloud.count - cloud.given_normals
        normals = describe_normals(cloud.given_normals, missing, cloud.have_signs, side)
        return {"normals": normals} | self.layout.assumptions
