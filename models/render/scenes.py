"""Random rooms and single objects. As for the camera, y points down."""

from typing import NamedTuple

import numpy as np

from pointops.models.render.shapes import Mesh, primitive, random_shape, rotation
from pointops.models.render.textures import Texture, random_texture


class Scene(NamedTuple):
    surfaces: list[tuple[Mesh, Texture]]
    camera_position: np.ndarray
    camera_rotation: np.ndarray  # from the camera's frame to the world's
    focal_length: float  # in image widths
    light_position: np.ndarray
    light_radius: float
    size: float  # the distance beyond which a surface no longer blocks ambient light


def random_room(rng: np.random.Generator, detail: int) -> Scene:
    half = np.array([rng.uniform(1, 3.5), rng.uniform(1.2, 1.7), rng.uniform(1.8, 5)])
    wall = random_texture(rng, 3, pale=True)
    surfaces = []
    for axis in range(3):
        for side in (-1, 1):
            is_floor = (axis, side) == (1, 1)
            own_texture = is_floor or rng.random() < 0.2
            texture = random_texture(rng, 3, pale=rng.random() < 0.5) if own_texture else wall
            along = np.eye(3)[axis]
            slab = primitive("box").placed(
                half + 0.1 - along * half, np.eye(3), side * along * (half + 0.1)
            )
            surfaces.append((slab, texture))

    camera = half * [rng.uniform(-0.6, 0.6), 1, -0.9] - [0, rng.uniform(0.6, 1.8), 0]
    tops: list[np.ndarray] = []
    for _ in range(rng.integers(3, 18)):
        if tops and rng.random() < 0.5:  # a small thing on top of an earlier one
            size = rng.uniform(0.06, 0.22) * rng.uniform(0.7, 1.3, 3)
            base = tops[rng.integers(len(tops))] + rng.uniform(-0.25, 0.25, 3) * [1, 0, 1]
        else:
            size = rng.uniform(0.15, 0.55) * rng.uniform(0.5, 1.5, 3)
            base = half * [rng.uniform(-1, 1), 1, rng.uniform(-0.6, 1)]
            if rng.random() < 0.2:  # a shelf or a picture
                base[0], base[1] = half[0] * np.sign(base[0]), rng.uniform(-0.6, 0.5)
                size[rng.integers(2)] = 0.03
            tops.append(base - [0, 2 * size[1], 0])
        center = base - [0, size[1], 0]
        if np.linalg.norm(center - camera) > np.linalg.norm(size) + 0.3:
            turn = rotation(0, rng.choice([0, rng.uniform(0, np.pi)]), 0)
            shape = random_shape(rng, detail).placed(size, turn, center)
            surfaces.append((shape, random_texture(rng, 2 * size.mean())))

    view = rotation(
        rng.uniform(-0.75, 0.05), rng.normal(0, 0.35) - 0.2 * camera[0], rng.normal(0, 0.05)
    )
    light = half * [rng.uniform(-0.8, 0.8), rng.uniform(-0.85, -0.3), rng.uniform(-0.9, 0.7)]
    return Scene(surfaces, camera, view, rng.uniform(0.6, 1.1), light, rng.uniform(0.1, 0.35), 1.0)


def random_object(rng: np.random.Generator, detail: int) -> Scene:
    surfaces = []
    for part in range(rng.integers(1, 5)):
        size = (0.45 if part else 0.75) * rng.uniform(0.6, 1.2, 3)
        center = rng.normal(0, 0.35, 3) if part else np.zeros(3)
        shape = random_shape(rng, detail).placed(size, rotation(*rng.uniform(0, 6.3, 3)), center)
        surfaces.append((shape, random_texture(rng, 2)))
    focal_length = np.exp(rng.uniform(0, np.log(4)))
    direction = rng.normal([0, -0.3, -1], [0.6, 0.5, 0.2])
    light = rng.uniform(4, 10) * direction / np.linalg.norm(direction)
    return Scene(
        surfaces, np.array([0, 0, -2.8 * focal_length]), np.eye(3), focal_length, light, 0.4, 1.0
    )
