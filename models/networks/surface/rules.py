"""The network's result: for each cell, albedo's look as a linear function of a point's own look.

A look is log grey and two hues. Rules change slowly, so points of any density can read them.
Everything here has its channels along dimension 1.
"""

import torch
from torch import Tensor

from pointops.models.base.color import DARK

LOOK = 3
RULE = LOOK * (1 + LOOK)  # an offset, and a slope for each part of the point's look
_GREY = 0.4  # has a look of zero
_DARK_PAINT = 0.08
_LOG_LIMIT = 12  # the greenness of a pure green comes close


def look_of(color: Tensor) -> Tensor:
    lifted = color.clamp(min=0) + DARK
    red, green, blue = lifted.log().unbind(1)
    log_grey = (lifted.sum(1) / (3 * _GREY)).log()
    return torch.stack([log_grey, red - blue, 2 * green - red - blue], 1)


def color_of(look: Tensor) -> Tensor:
    """It is positive, and so includes what `look_of` adds."""
    log_grey, warmth, greenness = look.clamp(-_LOG_LIMIT, _LOG_LIMIT).split(1, 1)
    shares = torch.cat([warmth, greenness, -warmth], 1).mul(0.5).exp()
    return shares * (3 * _GREY * log_grey.exp() / shares.sum(1, keepdim=True))


def rules_through(albedo: Tensor, slopes: Tensor, look: Tensor) -> Tensor:
    """Those that take a cell's own `look` to `albedo`."""
    return torch.cat([_added(albedo, slopes, -look), slopes], 1)


def look_by(rules: Tensor, look: Tensor) -> Tensor:
    offset, slopes = rules.split([LOOK, RULE - LOOK], 1)
    return _added(offset, slopes, look)


def albedo_by(rules: Tensor, color: Tensor) -> Tensor:
    return color_of(look_by(rules, look_of(color)))


def split_by(rules: Tensor, color: Tensor) -> tuple[Tensor, Tensor]:
    """Albedo and shading whose product is the colour. Noise and gloss go to the shading.

    A channel that a pure paint lacks says nothing of the light, so it gets about the grey shading.
    A black pixel of a dark paint keeps the shading that its rule implies.
    """
    albedo = albedo_by(rules, color)
    red, green, blue = albedo.split(1, 1)
    strongest, total = red.maximum(green).maximum(blue), red + green + blue
    lack = (1 - albedo / strongest).square().square().square()
    darkness = (1 - strongest / _DARK_PAINT).clamp(min=0)
    least = (lack * color.sum(1, True) + 3 * DARK * darkness) / total
    quotient = color / albedo
    is_raised = least > quotient
    return (color / least.where(is_raised, 1)).where(is_raised, albedo), quotient.maximum(least)


def _added(total: Tensor, slopes: Tensor, look: Tensor) -> Tensor:
    for slope, part in zip(slopes.split(LOOK, 1), look.split(1, 1), strict=True):
        total = torch.addcmul(total, slope, part)
    return total
