"""Random solid textures: functions from (N, 3) positions to linear albedo."""

from collections.abc import Callable

import numpy as np

Texture = Callable[[np.ndarray], np.ndarray]


def random_color(rng: np.random.Generator, pale: bool) -> np.ndarray:
    """Most real surfaces are nearly grey, and walls are also light."""
    lightness = rng.uniform(0.35, 0.85) if pale else np.exp(rng.uniform(np.log(0.06), np.log(0.85)))
    saturation = rng.choice([0.04, 0.2, 0.7], p=[0.5, 0.4, 0.1] if pale else [0.3, 0.35, 0.35])
    tint = np.exp(saturation * rng.normal(size=3))
    return lightness * tint / tint.max()


def random_texture(rng: np.random.Generator, size: float, pale: bool = False) -> Texture:
    """`size` is that of the object."""
    first, second = random_color(rng, pale), random_color(rng, False)
    if rng.random() < 0.5:
        second = first * rng.uniform(0.3, 0.9)
    frequency = np.exp(rng.uniform(np.log(2), np.log(14))) / size
    blotches, grain = _noise(rng, 2.5 * frequency), _noise(rng, 60 / size)
    axis, phase = rng.normal(size=3), rng.random(3)
    cover, grain_depth = rng.uniform(0.1, 0.5), rng.choice([0, 0.04, 0.15])
    patterns: list[Texture] = [
        lambda p: np.zeros(len(p)),
        lambda p: (p @ axis * frequency) % 1 < cover,  # stripes
        lambda p: np.floor(p * frequency + phase).sum(1) % 2,  # checks
        lambda p: ((p * frequency + phase) % 1 < 0.06).any(1),  # tile joints
        lambda p: blotches(p) > 1.6 - 3 * cover,  # print
        lambda p: 0.5 + 0.5 * np.sin(p @ axis * 6 * frequency + 2 * blotches(p)),  # wood, marble
    ]
    pattern = patterns[0 if rng.random() < (0.55 if pale else 0.3) else rng.integers(1, 6)]

    def albedo(positions: np.ndarray) -> np.ndarray:
        mix = pattern(positions)[:, None].astype(np.float32)
        return (first + (second - first) * mix) * np.exp(grain_depth * grain(positions))[:, None]

    return albedo


def _noise(rng: np.random.Generator, frequency: float) -> Texture:
    """A sum of waves with unit variance."""
    waves = (frequency * rng.normal(size=(3, 8))).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, 8).astype(np.float32)
    return lambda positions: np.sin(positions @ waves + phases).sum(1) / 2
