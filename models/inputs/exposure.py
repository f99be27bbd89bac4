"""Brings colours to the brightness that the networks expect."""

from dataclasses import dataclass

from torch import Tensor

from pointops.models.base.statistics import brightness
from pointops.models.base.validation import Validated, within


@dataclass(frozen=True)
class Exposure(Validated):
    brightness: float = within(0.01, 100, 0.5)  # mean linear colour
    color_limit: float = within(0.01, 1e4, 3.0)


def exposure_gain(colors: Tensor, settings: Exposure) -> Tensor:
    """The factor that takes (N, 3) linear colours to the standard brightness."""
    return settings.brightness / brightness(colors.clamp(min=0))


def exposed(color: Tensor, gain: Tensor, settings: Exposure) -> Tensor:
    return (color * gain).clamp_(0, settings.color_limit)
