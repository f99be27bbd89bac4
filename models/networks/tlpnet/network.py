from dataclasses import dataclass
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from pointops import InputError
from pointops.models.inputs.preparation import Exposure
from pointops.models.networks.prediction import SHADING_LEVEL
from pointops.models.networks.tlpnet.reflectance import TRNet, quotient
from pointops.models.networks.tlpnet.shading import MOST_LEVELS, LPSNet
from pointops.nn import Freezable

MULTIPLE = 16  # of the sides that the two networks take


@dataclass(frozen=True)
class ImagePreparation(Exposure):
    """What an image network's input looks like. Checkpoints record it."""

    side: int = 256  # of a square with as many pixels
    color_limit: float = 64.0


class ImagePrediction(NamedTuple):
    albedo: Tensor
    shading: Tensor


class TLPNet(Freezable):
    """One level, and no pyramid, are the paper's ablations of LPSNet."""

    def __init__(self, *, levels: int = MOST_LEVELS, pyramid: bool = True) -> None:
        super().__init__()
        self.reflectance, self.shading = TRNet(), LPSNet(levels, pyramid)
        self.preparation = ImagePreparation()

    def forward(self, image: Tensor) -> ImagePrediction:
        """(B, H, W, 3) or (H, W, 3) linear colours with a mean near 0.5, black outside any mask."""
        if image.dim() not in (3, 4) or image.shape[-1] != 3 or 0 in image.shape[-3:]:
            raise InputError(f"image must be (B, H, W, 3) or (H, W, 3), got {tuple(image.shape)}")
        height, width = image.shape[-3:-1]
        planes = image.reshape(-1, height, width, 3).permute(0, 3, 1, 2)
        planes = F.pad(
            planes, (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate"
        ).contiguous()
        ratio = self.divide(planes)[1]
        layers = planes / ratio, self.shade(planes, ratio)
        return ImagePrediction(
            *(x[..., :height, :width].permute(0, 2, 3, 1).reshape(image.shape) for x in layers)
        )

    def divide(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """TRNet's rules for (B, 3, H, W) planes, and the quotient I / R that they give."""
        rules = self.reflectance(planes)
        return rules, quotient(rules, planes)

    def shade(self, planes: Tensor, ratio: Tensor) -> Tensor:
        """LPSNet's shading from that quotient. Black pixels take no part."""
        return self.shading(planes, SHADING_LEVEL * ratio * (planes.sum(1, keepdim=True) > 0))
