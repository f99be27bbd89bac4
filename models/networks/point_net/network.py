"""PoInt-Net (Xing, Groh, Karaoglu and Gevers, ICCV Workshops 2023)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.planes import has_position
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.prediction import Prediction, check_inputs
from pointops.nn import Freezable, PointNet


class PoIntNet(Freezable):
    """Three PointNets: albedo, the direction toward the light, and a shader on light and normal.

    Without the shader, which is the paper's ablation, shading is light . normal.
    `preparation` says how its inputs are made from a frame; None means that this is unknown.
    """

    def __init__(self, *, shader: bool = True) -> None:
        super().__init__()
        self.albedo = PointNet(6, 3, last_activation="relu")
        self.light = PointNet(6, 3, last_activation="tanh")
        self.shader = PointNet(6, 3, last_activation="tanh") if shader else None
        self.preparation: Preparation | None = Preparation()

    def forward(
        self, points: Tensor, normals: Tensor, offsets: Tensor | Sequence[int] | None = None
    ) -> Prediction:
        """`points` has x, y, z, r, g, b. A point whose xyz is not finite gets zeros."""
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
        """The shading that the learned shader expects under a given light."""
        if self.shader is None:
            return direct_shading(light, normals, mask)
        return self.shader(torch.cat([light, normals], -1), offsets, mask)


def direct_shading(light: Tensor, normals: Tensor, mask: Tensor | None) -> Tensor:
    normals = normals if mask is None else normals.where(mask[..., None], 0)
    return torch.cat([(light * normals).sum(-1, keepdim=True)] * 3, -1)
