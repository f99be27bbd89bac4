"""Linear colours of real materials, drawn by hue, saturation and value as a display shows them."""

import colorsys
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

ALBEDO_RANGE = (0.01, 0.92)  # from black velvet to fresh paint
_Option = TypeVar("_Option")
Makers = Mapping[Callable[[], _Option], float]  # with their relative chances
_FAMILIES = {  # ranges of hue in degrees, of saturation and of value
    "white": ((20, 70), (0, 0.05), (0.84, 0.96)),
    "grey": ((0, 360), (0, 0.07), (0.3, 0.82)),
    "black": ((0, 360), (0, 0.15), (0.12, 0.27)),
    "beige": ((22, 52), (0.07, 0.32), (0.6, 0.93)),
    "pastel": ((0, 360), (0.07, 0.28), (0.68, 0.93)),
    "muted": ((-30, 250), (0.15, 0.55), (0.25, 0.75)),
    "vivid": ((-25, 235), (0.5, 0.88), (0.45, 0.92)),
    "pale wood": ((26, 40), (0.25, 0.52), (0.62, 0.88)),
    "dark wood": ((12, 32), (0.4, 0.8), (0.25, 0.7)),
    "stone": ((20, 55), (0, 0.2), (0.36, 0.76)),
    "asphalt": ((20, 240), (0, 0.07), (0.26, 0.5)),
    "earth": ((20, 42), (0.22, 0.55), (0.28, 0.68)),
    "brick": ((6, 28), (0.35, 0.65), (0.42, 0.72)),
    "leaf": ((55, 115), (0.3, 0.72), (0.25, 0.56)),
    "skin": ((14, 28), (0.25, 0.55), (0.4, 0.9)),
}


def pick(rng: np.random.Generator, chances: Mapping[_Option, float]) -> _Option:
    """One of the keys, whose values are relative chances."""
    totals = np.cumsum(list(chances.values()))
    return list(chances)[np.searchsorted(totals, rng.random() * totals[-1])]


def color(rng: np.random.Generator, *families: str) -> np.ndarray:
    """From one of the families, all equally likely."""
    hue, saturation, value = (
        rng.uniform(*limits) for limits in _FAMILIES[families[rng.integers(len(families))]]
    )
    return np.array(colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value), np.float32) ** 2.2


def any_color(rng: np.random.Generator) -> np.ndarray:
    """Of something that was made."""
    chances = {"white": 21, "grey": 14, "black": 15, "beige": 11, "pastel": 6, "muted": 14}
    return color(rng, pick(rng, chances | {"vivid": 13, "dark wood": 6}))


def wall_color(rng: np.random.Generator) -> np.ndarray:
    chances = {"white": 52, "beige": 15, "grey": 13, "pastel": 12, "muted": 6, "vivid": 1}
    return color(rng, pick(rng, chances | {"black": 1}))
