"""Random rooms and single objects. As for the camera, y points down."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.assets import Assets
from pointops.models.data.render.lights import Lamp, random_environment, random_tint
from pointops.models.data.render.shapes import Mesh, primitive, random_shape, rotation
from pointops.models.data.render.textures import Texture, random_relief, random_texture

_SHAPES = ("box", "pebble", "blob", "cylinder", "vessel", "sheet", "torus", "scan")
_FURNITURE = dict(zip(_SHAPES, (45, 12, 8, 10, 10, 5, 2, 8), strict=True))  # relative chances
_OBJECTS = dict(zip(_SHAPES, (6, 10, 20, 3, 10, 16, 2, 33), strict=True))
_PARTS = dict(zip(_SHAPES, (0, 3, 8, 1, 0, 0, 1, 2), strict=True))


class Body(NamedTuple):
    mesh: Mesh
    albedo: Texture
    relief: Texture
    gloss: float = 0


class Scene(NamedTuple):
    surfaces: list[Body]
    camera_position: np.ndarray
    camera_rotation: np.ndarray  # from the camera's frame to the world's
    focal_length: float  # in image heights
    lamps: list[Lamp]  # the first is the strongest, and gives the light label
    environment: np.ndarray


def random_room(rng: np.random.Generator, assets: Assets) -> Scene:
    def surface(mesh: Mesh, size: float, plain: float, pale: float) -> Body:
        albedo = random_texture(rng, assets, size, plain, rng.random() < pale)
        gloss = rng.choice([0, 0, 0, 0.3, 1, 4])
        return Body(mesh, albedo, random_relief(rng, size, 0.06), gloss)

    box, still = primitive("box"), np.eye(3)
    half = np.array([rng.uniform(0.8, 3.5), rng.uniform(1.2, 1.7), rng.uniform(1.5, 5)])
    wall, surfaces = surface(box, 2, 0.7, 0.9), []
    for axis, along in enumerate(np.eye(3)):
        for side in (-1, 1):
            slab = box.placed(half + 0.1 - along * half, still, side * along * (half + 0.1))
            own_look = (axis, side) == (1, 1) or rng.random() < 0.15
            surfaces.append(surface(slab, 2, 0.3, 0.5) if own_look else wall._replace(mesh=slab))
    for _ in range(rng.integers(8)):  # doors, posters and mats: albedo edges with no depth edge
        size, center = rng.uniform(0.15, 0.8, 3), half * rng.uniform(-1, 1, 3)
        axis, side = [(0, -1), (0, 1), (1, 1), (2, 1)][rng.integers(4)]
        size[axis], center[axis] = 0.01, side * half[axis]
        surfaces.append(surface(box.placed(size, still, center), 2 * size.max(), 0.4, 0.3))

    camera = half * [rng.uniform(-0.6, 0.6), 1, -0.9] - [0, rng.uniform(0.5, 1.8), 0]
    pitch, yaw = rng.uniform(-0.7, 0.05), rng.normal(-0.2 * camera[0], 0.35)
    tops: list[np.ndarray] = []
    for _ in range(rng.integers(4, 30)):
        if tops and rng.random() < 0.5:  # a small thing on top of an earlier one
            size = rng.uniform(0.06, 0.22) * rng.uniform(0.7, 1.3, 3)
            base = tops[rng.integers(len(tops))] + rng.uniform(-0.3, 0.3, 3) * [1, 0, 1]
        else:
            size = rng.uniform(0.15, 0.55) * rng.uniform(0.5, 1.5, 3)
            bearing = rng.normal(yaw, 0.4)
            ahead = rng.uniform(0.9, 4.5) * np.array([np.sin(bearing), 9, np.cos(bearing)])
            base = (camera + ahead).clip(-half, half)  # on the floor, and mostly in view
            if rng.random() < 0.3:  # a shelf or a table top
                base[1], size[1] = half[1] - rng.uniform(0.4, 1.6), 0.025
            tops.append(base - [0, 2 * size[1], 0])
        center = base - [0, size[1], 0]
        if np.linalg.norm(center - camera) > np.linalg.norm(size) + 0.25:
            turn = rotation(0, rng.choice([0, rng.uniform(0, 2 * np.pi)]), 0)
            shape = random_shape(rng, assets, _FURNITURE).placed(size, turn, center)
            surfaces.append(surface(shape, 2.5 * size.mean(), 0.45, 0.35))

    ambient, lamps = rng.uniform(0.08, 0.55), []
    for strength in [1, *rng.uniform(0.1, 0.6, rng.integers(3))]:
        position = half * rng.uniform([-0.85, -0.85, -0.9], [0.85, -0.1, 0.8])
        color = (1 - ambient) * strength * random_tint(rng, 0.4)
        lamps.append(Lamp(position, log_uniform(rng, 0.05, 0.5), color, rng.uniform(0.5, 2)))
    view, focal_length = rotation(pitch, yaw, rng.normal(0, 0.05)), log_uniform(rng, 0.7, 1.8)
    environment = 0.6 * ambient * random_environment(rng, assets, 0.4)
    return Scene(surfaces, camera, view, focal_length, lamps, environment)


def random_object(rng: np.random.Generator, assets: Assets) -> Scene:
    def surface(mesh: Mesh) -> Body:
        albedo = random_texture(rng, assets, 2, 0.06, rng.random() < 0.5)
        return Body(mesh, albedo, random_relief(rng, 2, 0.6), rng.choice([0] * 8 + [0.3, 2]))

    body = random_shape(rng, assets, _OBJECTS)
    is_flat = np.ptp(body.vertices[:, 2]) < 0.6 * np.ptp(body.vertices[:, :2], axis=0).min()
    turn = rotation(*rng.normal(0, [0.4, 0.3 if is_flat else 3, 0.8]))
    surfaces = [surface(body.placed(rng.uniform(0.7, 1.1, 3), turn, np.zeros(3)))]
    for _ in range(
        0 if rng.random() < (0.8 if is_flat else 0.4) else rng.integers(2, 12)
    ):  # limbs, or things nearby
        anchors = surfaces[0].mesh.vertices
        size, turn = (
            log_uniform(rng, 0.15, 0.55) * rng.uniform(0.4, 1.3, 3),
            rotation(*rng.uniform(0, 6.3, 3)),
        )
        part = random_shape(rng, assets, _PARTS).placed(size, turn, rng.choice(anchors))
        surfaces.append(surface(part) if rng.random() < 0.2 else surfaces[0]._replace(mesh=part))

    vertices = np.concatenate([surface.mesh.vertices for surface in surfaces])
    low, high = vertices.min(0), vertices.max(0)
    focal_length, extent = log_uniform(rng, 1.5, 6), ((high - low)[:2] * [0.75, 1]).max()
    camera = (low + high) / 2 - [0, 0, extent * focal_length + 0.25 * (high - low)[2]]
    ambient, lamps = (
        log_uniform(rng, 0.02, 0.1) if rng.random() < 0.65 else rng.uniform(0.1, 0.8),
        [],
    )
    for strength in [1, *rng.uniform(0.03, 0.5, int(rng.random() < 0.25))]:
        position = log_uniform(rng, 5, 40) * unit(rng.normal([0, -0.25, -0.7], [0.7, 0.55, 0.2]))
        radius = float(np.linalg.norm(position)) * log_uniform(rng, 0.01, 0.2)
        lamps.append(Lamp(position, radius, (1 - ambient) * strength * random_tint(rng, 0.15), 2))
    environment = 0.7 * ambient * random_environment(rng, assets, 0.15)
    return Scene(surfaces, camera, np.eye(3), focal_length, lamps, environment)
