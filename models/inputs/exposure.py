"""Brings colours to the brightness that the networks expect."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pointops.models.base.devices import may_hold
from pointops.models.base.statistics import SAMPLES, brightness, median, sample_rows
from pointops.models.base.validation import Validated, within

# Multiples of the typical colour.
_ABOVE_GROUND, _APART, _LIGHT_SOURCE = 4, 16, 128
# A lamp in a scene and an object on a dark ground differ only in their absolute values. In the
# second, the geometric mean of the bright and the dark part is below this.
_DIM = 0.1
_WHITE = 2  # with some headroom; only a large object may be brighter
_SMALLEST_OBJECT, _LARGE_OBJECT = SAMPLES // 2000, SAMPLES // 100


@dataclass(frozen=True)
class Exposure(Validated):
    brightness: float = within(0.01, 100, 0.5)  # mean linear colour
    color_limit: float = within(0.01, 1e4, 3.0)


class Meter:
    """Exposes an input for its subject, given (SAMPLES, 3) of its linear colours."""

    def __init__(self, sampled: Tensor, settings: Exposure) -> None:
        sampled = sampled.clamp(min=0)
        self.rows = sample_rows(_is_subject(sampled.mean(1)))  # of the sample
        self.gain = settings.brightness / brightness(sampled[self.rows])
        self._settings = settings
        self.has_clipped = torch.zeros_like(self.gain, dtype=torch.bool)
        self.total = self.exposed(sampled[self.rows]).sum() / self.gain  # of what a network sees

    def exposed(self, color: Tensor, dim: int = -1) -> Tensor:
        """Highlights are clipped. Light sources turn grey, or they would sway every maximum."""
        scaled, level = color * self.gain, self._settings.brightness
        if scaled.numel() == 0:
            return scaled
        brightest = scaled.amax().nan_to_num(torch.inf)  # a NaN, outside a mask, might hide any
        self.has_clipped |= brightest > min(self._settings.color_limit, _LIGHT_SOURCE * level)
        if may_hold(brightest > _LIGHT_SOURCE * level):
            scaled.masked_fill_(scaled.amax(dim, keepdim=True) > _LIGHT_SOURCE * level, level)
        return scaled.clamp_(0, self._settings.color_limit)

    def clipped_by(self, color: Tensor) -> Tensor:
        """The factor that `exposed` takes from (N, 3) colours."""
        return (color.clamp(min=0) * self.gain / self.exposed(color)).nan_to_num_(1, posinf=1)


def _is_subject(grey: Tensor) -> Tensor:
    """Leaves out the dark ground behind an object, or else the light sources in a scene."""
    middle = median(grey)
    is_above, is_apart = grey > _ABOVE_GROUND * middle, grey > _APART * middle
    count, bright = is_apart.sum(), median(grey.where(is_apart, torch.nan))
    is_dim = bright * middle < _DIM**2
    could_be_object = count >= torch.where(bright > _WHITE, _LARGE_OBJECT, _SMALLEST_OBJECT)
    stands_out = 2 * count >= is_above.sum()  # a dim scene's bright parts tail off instead
    is_on_ground = is_dim & could_be_object & stands_out
    return is_above.where(is_on_ground, is_dim | (grey <= _LIGHT_SOURCE * middle))
