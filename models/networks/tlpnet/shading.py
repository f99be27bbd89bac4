"""LPSNet: shading from coarse to fine, as a residual at each level of a pyramid."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.networks.tlpnet.blocks import Conv, doubled

MOST_LEVELS = 5
_WIDTH = 16
_GLARE = 3  # brighter inputs tell nothing more


class LPSNet(nn.Module):
    """Without `pyramid`, a level sees the quotient alone."""

    def __init__(self, levels: int, pyramid: bool) -> None:
        super().__init__()
        self.pyramid = pyramid
        self.levels = nn.ModuleList(
            nn.Sequential(
                Conv(6 if pyramid else 3, _WIDTH, 3),
                *(Conv(_WIDTH, _WIDTH, 3) for _ in range(min(level, 2))),
                Conv(_WIDTH, 3, 1, plain=True),
            )
            for level in range(levels)
        )

    def forward(self, image: Tensor, quotient: Tensor) -> Tensor:
        """A level's residual is the quotient's own detail there, plus a learned share of it."""
        count = len(self.levels)
        quotients, images = (
            _halvings(quotient, count),
            _halvings(image.clamp(max=_GLARE), MOST_LEVELS),
        )
        correction = None
        for level in reversed(range(count)):
            clues = [quotients[level].clamp(max=_GLARE)]
            if self.pyramid:
                is_last = level + 1 == MOST_LEVELS
                clues.append(images[level] - (0 if is_last else doubled(images[level + 1])))
            share = self.levels[level](
                torch.cat(clues, 1).contiguous(memory_format=torch.channels_last)
            )
            learned = quotients[level] * share * 0.2
            correction = learned if correction is None else learned + doubled(correction)
        assert correction is not None
        return quotient + correction  # the quotient's details sum to itself


def _halvings(x: Tensor, count: int) -> list[Tensor]:
    levels = [x]
    while len(levels) < count:
        levels.append(F.avg_pool2d(levels[-1], 2))
    return levels
