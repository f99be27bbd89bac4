"""PoInt-Net (Xing, Groh, Karaoglu and Gevers, ICCV Workshops 2023)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.planes import has_position
from pointops.models.base.validation import Validated
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import PointNetwork, Prediction, Reader, Rows, check_inputs
from pointops.nn import PointNet

_Part = tuple[Tensor, Tensor]  # a sub-net's input, and its mask


@dataclass(frozen=True)
class PointNetConfiguration(Validated):
    shader: bool = True  # without it, which is the paper's ablation, shading is light . normal


class PoIntNet(PointNetwork):
    """Three PointNets: albedo, the direction toward the light, and a shader on light and normal."""

    name = "point-net"
    configuration_type = PointNetConfiguration
    reading_chunk = Chunk.LARGE

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.albedo = PointNet(6, 3, last_activation="relu")
        self.light = PointNet(6, 3, last_activation="tanh")
        self.shader = PointNet(6, 3, last_activation="tanh") if self.configuration.shader else None
        self.preparation = Preparation()

    def remove_shader(self) -> None:
        self.shader, self.configuration = None, PointNetConfiguration(shader=False)

    def forward(
        self, points: Tensor, normals: Tensor, offsets: Tensor | Sequence[int] | None = None
    ) -> Prediction:
        check_inputs(points, normals)
        mask = has_position(points)
        shading, light = self.shade(points, normals, offsets, mask)
        return Prediction(self.albedo(points, offsets, mask), shading, light)

    def shade(
        self,
        points: Tensor,
        normals: Tensor,
        offsets: Tensor | Sequence[int] | None = None,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The shading and the light direction."""
        light = F.normalize(self.light(points, offsets, mask).to(normals.dtype), dim=-1)
        return self.shade_with(light, normals, mask, offsets), light

    def shade_with(
        self,
        light: Tensor,
        normals: Tensor,
        mask: Tensor | None = None,
        offsets: Tensor | Sequence[int] | None = None,
    ) -> Tensor:
        if self.shader is not None:
            return self.shader(torch.cat([light, normals], -1), offsets, mask)
        normals = normals if mask is None else normals.where(mask[..., None], 0)
        return torch.cat([(light * normals).sum(-1, keepdim=True)] * 3, -1)

    def never_waits(self, has_mask: bool) -> bool:
        return True

    def survey_stream(self, stream: Stream, rows: Rows, scratch: Tensor) -> Reader:
        """Each sub-net takes two passes to pool. The shader's need the light, which is kept."""
        if stream.is_whole:
            return lambda chunk, points, normals: self(points, normals)

        def points_of(chunk: slice) -> _Part:
            points, _ = rows(chunk)
            return points, has_position(points)

        def lit_normals_of(chunk: slice) -> _Part:
            points, normals = rows(chunk)
            return torch.cat([scratch[chunk].to(normals), normals], 1), has_position(points)

        def pooled(name: str, net: PointNet, part_of: Callable[[slice], _Part]) -> Callable:
            passes = (f"{name}, pass {number} of 2" for number in (1, 2))
            return net.streamed(lambda: map(part_of, stream.chunks(next(passes))), stream.gather)

        light_at = pooled("Light", self.light, points_of)
        for chunk in stream.chunks("Light"):
            scratch[chunk] = F.normalize(light_at(*points_of(chunk)))
        albedo_at = pooled("Albedo", self.albedo, points_of)
        shading_at = None if self.shader is None else pooled("Shader", self.shader, lit_normals_of)

        def read(chunk: slice, points: Tensor, normals: Tensor) -> Prediction:
            light, mask = scratch[chunk].to(normals), has_position(points)
            if shading_at is None:
                shading = self.shade_with(light, normals, mask)
            else:
                shading = shading_at(torch.cat([light, normals], 1), mask)
            return Prediction(albedo_at(points, mask), shading, light)

        return read
