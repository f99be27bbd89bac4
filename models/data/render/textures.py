"""Random surface detail: albedo, and relief that shades but is too fine to show in depth."""

import string
from collections.abc import Callable

import cv2
import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.assets import Assets, read_picture
from pointops.models.data.render.shapes import rotation

# From (N, 3) positions and normals to linear albedo, or to the normals that light sees.
Texture = Callable[[np.ndarray, np.ndarray], np.ndarray]
_CANVAS = 256


def random_color(rng: np.random.Generator, pale: bool = False) -> np.ndarray:
    """Most real surfaces are nearly grey, and walls are also light."""
    lightness = rng.uniform(0.4, 0.85) if pale else log_uniform(rng, 0.06, 0.85)
    saturation = rng.choice([0.04, 0.2, 0.7], p=[0.55, 0.35, 0.1] if pale else [0.2, 0.4, 0.4])
    tint = np.exp(saturation * rng.normal(size=3))
    return lightness * tint / tint.max()


def random_texture(
    rng: np.random.Generator, assets: Assets, size: float, plain: float, pale: bool
) -> Texture:
    """`size` is that of the object, and `plain` the chance that it has no pattern."""
    ground = random_color(rng, pale)
    mottle = noise(rng, log_uniform(rng, 2, 20) / size)
    mottle_depth = rng.choice([0, 0.03, 0.12], p=[0.45, 0.35, 0.2]) * rng.normal(1, 0.4, 3)
    grain, grain_depth = noise(rng, 90 / size), rng.choice([0, 0.03, 0.12], p=[0.4, 0.4, 0.2])
    kind = "plain" if rng.random() < plain else rng.choice(["solid", "drawn", "drawn", "photo"])
    if kind == "plain":
        pattern: Texture = lambda positions, normals: ground  # noqa: E731
    elif kind == "solid":
        pattern = _solid(rng, ground, size)
    elif kind == "photo" and assets.pictures:
        picture = read_picture(assets.pictures[rng.integers(len(assets.pictures))])
        picture = (picture[..., rng.permutation(3)] + 0.02) ** rng.uniform(0.5, 1.2)
        pattern = _projected(rng, picture * (ground.max() / picture.max()), 2 * size)
    else:
        pattern = _projected(rng, drawing(rng, ground), 1.2 * size)

    def albedo(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        uneven = mottle_depth * mottle(positions)[:, None] + grain_depth * grain(positions)[:, None]
        return pattern(positions, normals) * np.exp(uneven)

    return albedo


def random_relief(rng: np.random.Generator, size: float, chance: float) -> Texture:
    """Bumps or grooves, stronger in some places than in others."""
    if rng.random() >= chance:
        return lambda positions, normals: normals
    frequency, depth = log_uniform(rng, 18, 110) / size, log_uniform(rng, 0.03, 0.25)
    slopes, where = [noise(rng, frequency) for _ in range(3)], noise(rng, 4 / size)
    grooves = noise(rng, frequency / 3) if rng.random() < 0.4 else None

    def bumped(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        strength = depth * (1 + 0.6 * where(positions)).clip(0)
        if grooves:
            strength = strength * (0.2 + 3 * np.exp(-25 * np.square(grooves(positions))))
        return unit(normals + strength[:, None] * np.stack([f(positions) for f in slopes], 1))

    return bumped


def _ink(rng: np.random.Generator, ground: np.ndarray) -> np.ndarray:
    """Usually a colour that stands out, and sometimes a darker shade of the ground."""
    if rng.random() < 0.15:
        return ground * rng.uniform(0.15, 0.85)
    return random_color(rng, pale=rng.random() < (0.6 if ground.mean() < 0.25 else 0.15))


def _solid(rng: np.random.Generator, ground: np.ndarray, size: float) -> Texture:
    """Two colours, mixed by a function of space."""
    other = _ink(rng, ground)
    frequency = log_uniform(rng, 1.2, 14) / size
    blotches, axis, phase = noise(rng, 2.5 * frequency), rng.normal(size=3), rng.random(3)
    cover, sharpness = rng.uniform(0.1, 0.6), log_uniform(rng, 0.7, 30)
    mixes: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda p: (p @ axis * frequency) % 1 < cover,  # stripes
        lambda p: np.floor(p * frequency + phase).sum(1) % 2,  # checks
        lambda p: ((p * frequency + phase) % 1 < 0.06).any(1),  # tile joints
        lambda p: 0.5 + 0.5 * np.sin(p @ axis * 6 * frequency + 2 * blotches(p)),  # wood, marble
        lambda p: 0.5 + 0.5 * np.tanh(sharpness * (blotches(p) - 1.6 + 3 * cover)),  # paint
    ]
    mix = mixes[rng.choice(5, p=[0.1, 0.08, 0.12, 0.15, 0.55])]
    return lambda positions, normals: ground + (other - ground) * mix(positions)[:, None]


def drawing(rng: np.random.Generator, ground: np.ndarray) -> np.ndarray:
    """Patches, pen strokes and print in a few colours."""
    inks = [ground, *(_ink(rng, ground) for _ in range(rng.integers(1, 5)))]
    canvas = np.zeros((_CANVAS, _CANVAS), np.uint8)
    main_kind = rng.choice(3, p=[0.5, 0.25, 0.25])
    for kind, most in enumerate((24, 70, 30)):
        for _ in range(rng.integers(most // 4, most) * (kind == main_kind or rng.random() < 0.3)):
            ink, start = int(rng.integers(1, len(inks))), rng.uniform(0, _CANVAS, 2)
            if kind == 0:
                corners = rng.normal(start, log_uniform(rng, 6, 50), (rng.integers(3, 12), 2))
                cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), ink)
            elif kind == 1:
                heading = rng.normal(0, 0.4, rng.integers(4, 24)).cumsum() + rng.uniform(0, 6.3)
                path = start + 4 * np.c_[np.cos(heading), np.sin(heading)].cumsum(0)
                cv2.polylines(canvas, [path.astype(np.int32)], False, ink, int(rng.integers(1, 4)))
            else:
                text = "".join(rng.choice(list(string.ascii_letters), rng.integers(3, 10)))
                origin, scale = start.astype(int).tolist(), log_uniform(rng, 0.4, 1.5)
                cv2.putText(canvas, text, origin, 0, scale, ink, int(rng.integers(1, 3)))
    return cv2.GaussianBlur(np.array(inks, np.float32)[canvas], (0, 0), rng.uniform(0.3, 0.9))


def _projected(rng: np.random.Generator, picture: np.ndarray, size: float) -> Texture:
    """The picture, repeated, along whichever of three axes is nearest to a surface's normal."""
    axes = rotation(*rng.normal(0, rng.choice([0, 0.5]), 3))
    scale, shift = len(picture) / (size * log_uniform(rng, 0.6, 1.6)), rng.uniform(0, 999, 2)

    def albedo(positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
        across = np.array([[1, 2], [2, 0], [1, 0]])[np.abs(normals @ axes).argmax(1)]
        place = np.take_along_axis(positions @ axes, across, 1) * scale + shift
        row, column = np.floor(place).astype(int).T % len(picture)
        return picture[row, column]

    return albedo


def noise(rng: np.random.Generator, frequency: float) -> Callable[[np.ndarray], np.ndarray]:
    """A sum of waves with unit variance."""
    waves = (frequency * rng.normal(size=(3, 8))).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, 8).astype(np.float32)
    return lambda positions: np.sin(positions @ waves + phases) @ np.full(8, 0.5, np.float32)
