"""Random lamps and environments. As for the camera, y points down."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.numbers import dot, unit
from pointops.models.data.render.assets import ENVIRONMENT_SIZE, Assets, read_environment


class Lamp(NamedTuple):
    position: np.ndarray
    radius: float
    color: np.ndarray  # at the scene's median distance
    falloff: float  # the power of distance; below 2, as cameras compress the range


def random_tint(rng: np.random.Generator, chance: float) -> np.ndarray:
    """White, or with `chance` a colour that is mostly warmer or colder."""
    if rng.random() >= chance:
        return np.ones(3)
    return np.exp(rng.normal(0, 0.2) * np.array([1, 0, -1]) + rng.normal(0, 0.04, 3))


def random_environment(rng: np.random.Generator, assets: Assets, colored: float) -> np.ndarray:
    """A map of radiance with a mean of 1: one of the assets', or a few broad lobes."""
    if assets.environments and rng.random() < 0.6:
        radiance = read_environment(assets.environments[rng.integers(len(assets.environments))])
        radiance = np.roll(radiance, rng.integers(ENVIRONMENT_SIZE[0]), 1) + 1e-6
        grey = radiance.mean(-1, keepdims=True)
        hue = (radiance / grey) ** (rng.uniform(0.2, 0.7) if rng.random() < colored else 0)
        radiance = hue * grey**0.7
    else:
        lobes = np.exp(2 * _DIRECTIONS @ unit(rng.normal([0, -0.6, 0], 1, (3, 3))).T)
        radiance = (1 + lobes @ rng.random(3))[..., None] * random_tint(rng, colored)
    return radiance / radiance.mean()


def irradiance(environment: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The cosine-weighted mean radiance that reaches an open surface."""
    directions = _DIRECTIONS.reshape(-1, 3).astype(np.float32)
    areas = np.sqrt(1 - directions[:, 1:2] ** 2)
    weighted = (environment.reshape(-1, 3) * areas * (4 / areas.sum())).astype(np.float32)
    return np.maximum(normals @ directions.T, 0) @ weighted


def unshadowed(
    lamp: Lamp, positions: np.ndarray, normals: np.ndarray, median_distance: float
) -> np.ndarray:
    """The lamp's strength times the cosine."""
    to_lamp = lamp.position.astype(np.float32) - positions
    distance = np.sqrt(dot(to_lamp, to_lamp))
    nearness = (median_distance / np.hypot(distance, 0.7)) ** lamp.falloff
    return np.maximum(dot(to_lamp, normals), 0) / distance * nearness


def _directions() -> np.ndarray:
    columns, rows = ENVIRONMENT_SIZE
    polar, azimuth = np.pi * (np.mgrid[:rows, :columns] + 0.5) / rows
    sine = np.sin(polar)
    return np.dstack([sine * np.cos(azimuth), -np.cos(polar), sine * np.sin(azimuth)])


_DIRECTIONS = _directions()
