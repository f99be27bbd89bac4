"""TLPNet's two networks as one, and how they run on an image of any size."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops import InputError
from pointops.models.base.chunks import tiles
from pointops.models.base.devices import full_precision
from pointops.models.base.resizing import resized, stretched, uncovered, working_size
from pointops.models.base.validation import Validated, within
from pointops.models.inputs.exposure import Exposure
from pointops.models.networks.base import SHADING_LEVEL, Network
from pointops.models.networks.tlpnet.reflectance import TRNet, quotient
from pointops.models.networks.tlpnet.shading import MOST_LEVELS, LPSNet

MULTIPLE = 16  # of the sides that the two networks take


@dataclass(frozen=True)
class TLPNetConfiguration(Validated):
    """One level, and no pyramid, are the paper's ablations of LPSNet."""

    levels: int = within(1, MOST_LEVELS, MOST_LEVELS)
    pyramid: bool = True  # whether the levels see the image's Laplacian pyramid


@dataclass(frozen=True)
class ImagePreparation(Exposure):
    """What an image network's input looks like. Checkpoints record it."""

    side: int = within(MULTIPLE, 8192, 256)  # of a square with as many pixels
    color_limit: float = within(0.01, 1e4, 64.0)


class ImagePrediction(NamedTuple):
    albedo: Tensor
    shading: Tensor


class TLPNet(Network):
    name = "tlpnet"
    configuration_type = TLPNetConfiguration
    preparation_type = ImagePreparation
    preparation: ImagePreparation

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.reflectance = TRNet()
        self.shading = LPSNet(self.configuration.levels, self.configuration.pyramid)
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
        _, ratio = self.divide(planes)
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

    def never_waits(self, has_mask: bool) -> bool:
        """A mask's box sets the working size."""
        return not has_mask

    def split_image(self, color: Tensor, mask: Tensor, shading: Tensor) -> None:
        """Both networks see the image at their working size. TRNet's rules and LPSNet's correction
        are then stretched over the full image and applied to its own pixels, a tile at a time.
        """
        rules, correction = self._at_working_size(color, mask)
        fields, parts = torch.cat([rules, correction], 1).float().contiguous(), [rules.shape[1], 3]
        for tile in tiles(mask):
            rules, correction = stretched(fields, mask.shape, tile).split(parts, 1)
            planes = color[tile].permute(2, 0, 1)[None].contiguous()
            ratio = quotient(rules, planes)
            color[tile] = planes.div_(ratio)[0].permute(1, 2, 0)
            shading[tile] = ratio.mul_(correction).mul_(mask[tile])[0].permute(1, 2, 0)

    def _at_working_size(self, color: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """TRNet's rules, and LPSNet's shading over the quotient."""
        size = working_size(mask.shape, self.preparation.side, MULTIPLE)
        layers = [resized(x, *size) for x in (color, mask[..., None].float())]
        small = uncovered(torch.cat(layers, -1))[..., :3]
        planes = small.to(self.dtype).permute(2, 0, 1)[None].contiguous()
        with full_precision(planes):
            rules, ratio = self.divide(planes)
            shading = self.shade(planes, ratio)
        has_color = planes.sum(1, keepdim=True) > 0
        return rules, (shading / (SHADING_LEVEL * ratio)).clamp(0.5, 2).where(has_color, 1)
