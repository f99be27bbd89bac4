"""One object by itself, and one nearly flat surface under the shadows of unseen things."""

import dataclasses

import numpy as np

from pointops.models.data.darkroom.colors import ALBEDO_RANGE, Makers, pick, wall_color
from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.scenes import Body, random_object
from pointops.models.data.render.shapes import patch, rotation
from pointops.models.data.world.lights import Bulb, Lamps, Light, Sky, Sun
from pointops.models.data.world.scenery import patterns, skies
from pointops.models.data.world.scenery.library import Library
from pointops.models.data.world.scenery.materials import DIELECTRIC, Material, pictured
from pointops.models.data.world.scenery.parts import (
    Model,
    Part,
    Place,
    Viewpoint,
    bounds,
    box,
    heading,
    hidden,
    moved,
    size_of,
    standing,
    transformed,
    tube,
)
from pointops.models.data.world.scenery.props import Props

_SUNS = 3  # over a surface, each with its own shadow
_FINE = 512  # the side of pictures that are seen from close by


def lone_object(rng: np.random.Generator, library: Library) -> Place:
    """Its longest side is 1, and its middle is the origin."""
    props = Props(rng, library)
    uses = {"small": 5, "person": 1.5, "seat": 1, "extra": 1, "living room": 1}
    makers: Makers[Model] = {
        lambda: props.piece(pick(rng, uses)): 4,
        lambda: library.scan(rng): 1,
        list: 5,
    }
    model = pick(rng, makers)()
    if not model or np.sort(size_of(model))[1] < 0.3 * size_of(model).max():
        model = _made_up_object(rng, library)
    low, high = bounds(model)
    scale = 1 / (high - low).max()
    parts = moved(model, -scale * (low + high) / 2, 0, scale)

    lights: list[Light] = [Sky(skies.surroundings(rng, library))]
    for _ in range(3):
        center = log_uniform(rng, 3, 15) * unit(rng.normal([0, 0.35, 0.7], [0.7, 0.5, 0.25]))
        half = np.full(3, np.linalg.norm(center) * log_uniform(rng, 0.01, 0.15))
        lights.append(Lamps((Bulb(center, half, -unit(center)),)))
    focal_length, is_first = log_uniform(rng, 1.5, 5), iter([True] * 3)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        azimuth = rng.normal(0, 0.4) if next(is_first, False) else rng.uniform(0, 6.3)
        distance = focal_length * rng.uniform(0.8, 1.1) + 0.3
        eye = distance * heading(azimuth, rng.uniform(-0.1, 0.6))
        return Viewpoint(eye, np.zeros(3), focal_length, rng.normal(0, 0.15))

    return Place(parts, lights, viewpoint, np.zeros(3), 0.04)


def surface(rng: np.random.Generator, library: Library) -> Place:
    """Seen from above, though it stands for walls and signs too."""
    props, extent = Props(rng, library, _FINE), log_uniform(rng, 0.5, 2.5)
    x, z = np.mgrid[-1:1:49j, -1:1:49j]
    x, z = (extent * np.sinh(3.5 * axis) for axis in (x, z))
    waves = np.sin(np.dstack([x, z]) @ rng.normal(0, 4 / extent, (2, 5)) + rng.uniform(0, 6.3, 5))
    y = waves.sum(-1) * extent * rng.choice([0, 0, rng.uniform(0, 0.012)])
    ground = Part(patch(np.dstack([x, y, z])), _surface_material(props, extent))
    parts = [ground]
    if rng.random() < 0.3:  # a kerb, a slab or a board on it
        size = extent * np.array(
            [rng.uniform(0.3, 3), log_uniform(rng, 0.002, 0.06), rng.uniform(0.3, 3)]
        )
        slab = box([0, -0.1, 0], size, _surface_material(props, extent))
        parts += moved(
            [slab], rng.normal(0, [0.2, 0, 0.2]) * extent, rng.choice([0, rng.uniform(0, 6.3)])
        )
    if rng.random() < 0.2:  # litter
        spots = rng.normal(0, [0.5 * extent, 0, 0.5 * extent], (30, 3))
        parts.append(props.leaves(spots, 0.01, int(log_uniform(rng, 8, 200)), 0.025))

    lights: list[Light] = [Sky(skies.surroundings(rng, library))]
    for azimuth in rng.uniform(0, 6.3) + np.arange(_SUNS) * 2 * np.pi / _SUNS:
        sun = skies.random_sun(rng, azimuth)._replace(
            direction=heading(azimuth, rng.uniform(0.4, 1.1))
        )
        lights.append(sun)
        parts += hidden(_occluder(props, sun, extent))
    focal_length = log_uniform(rng, 1, 2.2)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        elevation = np.pi / 2 - 0.02 - min(abs(rng.normal(0, 0.5)), 1)
        azimuth = rng.choice([rng.normal(0, 0.15), rng.uniform(0, 6.3)])
        eye = 0.75 * extent * focal_length * heading(azimuth, elevation)
        return Viewpoint(eye, np.zeros(3), focal_length, rng.normal(0, 0.08))

    return Place(parts, lights, viewpoint, np.zeros(3), 0.15 * extent)


def _made_up_object(rng: np.random.Generator, library: Library) -> Model:
    model = [_from_surface(surface) for surface in random_object(rng, library.assets).surfaces]
    return transformed(model, np.diag([1.0, -1, -1]), np.zeros(3))


def _from_surface(surface: Body) -> Part:
    """Its textures were made for an object about three times as large."""
    mesh, albedo, relief, gloss = surface
    mean = albedo(mesh.vertices, mesh.vertex_normals()).mean(0).astype(np.float32)
    material = Material(
        mean.clip(*ALBEDO_RANGE),
        pattern=lambda points, normals: albedo(3 * points, normals) / mean,
        relief=lambda points, normals: relief(3 * points, normals),
        reflectance=DIELECTRIC if gloss else 0,
        roughness=0.2,
    )
    return Part(mesh, material)


def _surface_material(props: Props, extent: float) -> Material:
    rng, materials = props.rng, props.materials
    tile = extent * rng.uniform(0.8, 1.8)

    def road() -> Material:
        return pictured(patterns.marked(rng, materials.stone_picture("asphalt", "stone")), tile)

    def plaster() -> Material:
        picture = patterns.rough(rng, wall_color(rng), _FINE, log_uniform(rng, 0.01, 0.1))
        return materials.finished(pictured(patterns.weathered(rng, picture), tile), 0.2, 0.3)

    makers = {
        lambda: materials.stone(tile): 5,
        lambda: materials.paving(tile): 3,
        lambda: materials.soil(tile): 3.5,
        lambda: materials.artwork(tile): 4,
        road: 2.5,
        plaster: 2.5,
        materials.floor: 2,
        materials.masonry: 1,
        materials.wood: 1,
        materials.fabric: 1,
    }
    material = pick(rng, makers)()
    return dataclasses.replace(material, roughness=max(material.roughness, 0.2))


def _occluder(props: Props, sun: Sun, extent: float) -> Model:
    """Something between the sun and the view, made about the size of the view."""
    rng, plain = props.rng, props.materials.plain()
    clumps = rng.normal(0, [0.3, 0.3, 0.1], (rng.integers(3, 14), 3))
    leaf = log_uniform(rng, 0.025, 0.1)
    makers = {
        lambda: props.piece("person", 0.6) or props.person(): 4,
        lambda: moved(props.hand(), [0, 0, 0], 0, rng.uniform(2, 4)): 2,
        lambda: [props.leaves(clumps, 0.1, int(rng.uniform(0.4, 2) / leaf**2), leaf)]: 3.5,
        lambda: [tube([0, 0, 0], [0, 3, 0], [log_uniform(rng, 0.03, 0.25)] * 2, plain)]: 1.5,
        lambda: [box([0, 0, 0], rng.uniform([0.4, 1.5, 0.1], [3, 2, 0.5]), plain)]: 3,
        lambda: props.shape(
            {"blob": 2, "pebble": 1, "scan": 2}, rng.uniform(0.5, 1.6, 3), plain
        ): 1.5,
        lambda: props.fence(3): 1,
        lambda: props.piece("outdoor") or props.chair(): 1,
    }
    model = standing(pick(rng, makers)())
    scale = extent * log_uniform(rng, 0.6, 1.8)
    anchor = [
        0,
        size_of(model)[1] * rng.uniform(0.55, 0.9),
        0,
    ]  # what shades the middle of the view
    azimuth, elevation = np.arctan2(sun.direction[0], sun.direction[2]), np.arcsin(sun.direction[1])
    turn = scale * rotation(-elevation, azimuth, rng.normal(0, 0.6))
    middle = rng.normal(0, [0.13, 0, 0.13]) * extent + sun.direction * extent * rng.uniform(2, 4)
    return transformed(model, turn, middle - turn @ anchor)
