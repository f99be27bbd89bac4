"""What surrounds a scene, and the sun."""

import cv2
import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform
from pointops.models.data.world.lights import Sun, sky_directions
from pointops.models.data.world.scenery.library import Library
from pointops.models.data.world.scenery.parts import heading
from pointops.models.data.world.scenery.patterns import fractal

_SIZE = (256, 512)
_SUN_RADIUS = 0.0047


def random_sun(rng: np.random.Generator, azimuth: float, highest: float = 1.2) -> Sun:
    """Clear, or widened by haze."""
    radius = _SUN_RADIUS if rng.random() < 0.5 else log_uniform(rng, _SUN_RADIUS, 0.08)
    return Sun(heading(azimuth, rng.uniform(0.2, highest)), radius)


def open_sky(rng: np.random.Generator) -> np.ndarray:
    """White on the whole, with clouds, a pale horizon and darker ground below."""
    directions = sky_directions(_SIZE[0] // 2, _SIZE[1] // 2).astype(np.float32)
    up = directions[..., 1:2]
    clouds = (1.5 * fractal(rng, _SIZE[1] // 2, 1.6, 2)[::2] + rng.normal(-0.5, 1.5)).clip(0, 1)
    blue = np.exp(rng.uniform(0.1, 0.7) * np.array([-1, -0.3, 0.4], np.float32) * (0.3 + up))
    side = directions @ heading(rng.uniform(0, 6.3), 0.6).astype(np.float32)[:, None]
    sky = (blue + (1.5 - blue) * clouds) * np.exp(rng.random() * side + rng.uniform(-0.7, 0.7) * up)
    sky /= sky[: len(sky) // 2].mean((0, 1))
    ground = (rng.uniform(0.15, 0.7) * np.array([1.15, 1, 0.7])).astype(np.float32)
    return cv2.resize(np.where(up > 0, sky, ground), _SIZE[::-1])


def surroundings(rng: np.random.Generator, library: Library) -> np.ndarray:
    """A photographed place with some of its colour, or an open sky."""
    radiance = library.environment(rng) if rng.random() < 0.6 else None
    if radiance is None:
        return open_sky(rng)
    grey = radiance.mean(-1, keepdims=True)
    radiance = grey + (radiance - grey) * rng.uniform(0.3, 1)
    return np.roll(radiance, rng.integers(radiance.shape[1]), 1)
