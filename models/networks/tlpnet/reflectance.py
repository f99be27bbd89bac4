"""TRNet. Its decoder ends in a rule for each 2x2 cell: the log of I / R as a linear function of a
pixel's log grey and hue. Rules vary slowly, so they can be applied at any resolution.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.base.color import describe_color
from pointops.models.networks.tlpnet.blocks import Block, Conv, doubled

_WIDTHS = (32, 64, 96, 128)  # from 1/2 to 1/16 of the size
_DEPTHS = (1, 1, 2, 3)
_ATTENTION_LEVEL = 2
_LOG_LIMIT = 6
_HUE, _LOG_GREY_AND_HUE = slice(1, 4), slice(4)  # of `describe_color`


class TRNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        finer, coarser = _WIDTHS[:-1], _WIDTHS[1:]
        self.encode = nn.ModuleList(
            nn.Sequential(
                Conv(below, width, 2 if level else 4, stride=2),
                *(Block(width, attends=level >= _ATTENTION_LEVEL) for _ in range(depth)),
            )
            for level, (below, width, depth) in enumerate(
                zip((5, *finer), _WIDTHS, _DEPTHS, strict=True)
            )
        )
        self.narrow = nn.ModuleList(
            Conv(above, width, 1, plain=True) for width, above in zip(finer, coarser, strict=True)
        )
        self.decode = nn.ModuleList(Block(width, attends=False) for width in finer)
        self.head = nn.Sequential(Conv(_WIDTHS[0], 32, 1), Conv(32, 9, 1, plain=True))

    def forward(self, image: Tensor) -> Tensor:
        """(B, 7, H, W) rules: an offset for each channel, then the four slopes."""
        x = look = describe_color(image, 1).contiguous(memory_format=torch.channels_last)
        skips = []
        for encode in self.encode:
            skips.append(x := encode(x))
        for level in reversed(range(len(self.decode))):
            x = self.decode[level](skips[level] + doubled(self.narrow[level](x)))
        outputs = self.head(x).to(image.dtype)
        shading, albedo, choice, tint, by_hue = outputs.split([1, 1, 1, 3, 3], 1)
        # Where albedo is even, shading follows the brightness; where albedo is busy, it does not.
        choice, by_hue = (2 * choice).sigmoid(), 0.3 * by_hue
        offset = torch.lerp(shading, -albedo, choice)
        offset = offset - (by_hue * F.avg_pool2d(look[:, _HUE], 2)).sum(1, keepdim=True)
        offsets = offset + 0.2 * (tint - tint.mean(1, keepdim=True))
        return doubled(torch.cat([offsets, choice, by_hue], 1)).contiguous()


def quotient(rules: Tensor, image: Tensor) -> Tensor:
    """I / R under rules of the image's size. It is positive and bounded, also at black pixels."""
    offsets, slopes = rules.split([3, 4], 1)
    look = describe_color(image, 1)[:, _LOG_GREY_AND_HUE]
    logarithm = offsets + (slopes * look).sum(1, keepdim=True)
    return logarithm.clamp(-_LOG_LIMIT, _LOG_LIMIT).exp()
