"""Streets, and yards from tidy to wild, under a sky and either of two suns."""

import numpy as np
import scipy.spatial

from pointops.models.data.darkroom.colors import Makers, color, pick
from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.shapes import Mesh, patch
from pointops.models.data.world.lights import Light, Sky
from pointops.models.data.world.scenery import skies
from pointops.models.data.world.scenery.library import Library
from pointops.models.data.world.scenery.materials import Material
from pointops.models.data.world.scenery.parts import (
    Floor,
    Model,
    Part,
    Place,
    Viewpoint,
    box,
    heading,
    merged,
    moved,
    sheet,
    standing,
    tube,
)
from pointops.models.data.world.scenery.patterns import fractal
from pointops.models.data.world.scenery.props import Props

_HORIZON = 150
_STOREY = 3


def street(rng: np.random.Generator, library: Library) -> Place:
    """It runs along z."""
    props = Props(rng, library)
    materials = props.materials
    kerb = rng.uniform(2.5, 6)
    front = kerb + rng.uniform(1.5, 5)
    parts = [_ground(materials.stone(rng.uniform(2, 5), "asphalt"))]
    paint = materials.mottled(color(rng, "white") * 0.8, 0.2, 0.08)
    dashes = [box([-0.07, 0, z], [0.07, 0.003, z + 2.5], paint) for z in range(-20, 60, 6)]
    if rng.random() < 0.35:
        start = rng.uniform(0, 8)
        stripes = np.arange(0.3 - kerb, kerb - 0.5)
        dashes += [box([x, 0, start], [x + 0.5, 0.004, start + 3], paint) for x in stripes]
    parts.append(merged(dashes))

    pavement = pick(rng, {materials.paving: 3, materials.stone: 1})(rng.uniform(1.2, 3))
    verge, tree = materials.soil(rng.uniform(1, 3)), props.tree(rng.uniform(5, 10))
    facades = [materials.facade() for _ in range(3)]
    for yaw in (0, np.pi):
        side = [box([kerb, 0, -70], [front, 0.12, 70], pavement)]
        side.append(box([front, 0, -70], [60, 0.1, 70], verge))
        setback, z = front + rng.choice([0, rng.uniform(1, 6)]), -35.0
        while z < 45:
            width = rng.uniform(6, 16)
            house = _building(props, width, facades[rng.integers(3)])
            side += moved(house, [setback + rng.uniform(0, 1), 0, z + width / 2], -np.pi / 2)
            z += width + rng.choice([0, rng.uniform(1, 9)])
        if setback > front:
            side += moved(props.fence(30), [front, 0.1, 0], np.pi / 2)
        walk = Floor([kerb, -14], [front, 14])
        for _ in range(rng.integers(3, 10)):
            side += walk.scatter(rng, _outdoor_thing(props), 0.12)
        for z in rng.uniform(-22, 22, rng.integers(5)):
            side += moved(tree, [kerb + 0.6, 0, z], rng.uniform(0, 6.3), rng.uniform(0.7, 1.2))
        for z in rng.choice(np.arange(-18, 19, 6), rng.integers(3), replace=False):
            side += moved(props.piece("vehicle"), [kerb - 1.1, 0, z])
        parts += moved(side, [0, 0, 0], yaw)
    focal_length = log_uniform(rng, 0.75, 1.6)
    height = rng.uniform(1.2, 2) if rng.random() < 0.8 else rng.uniform(3, 14)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        eye = np.array([rng.uniform(-1, 1) * (front - 0.5), height, rng.uniform(-12, -2)])
        target = rng.uniform([-front, 0, 0], [front, 1.5, 8])
        return Viewpoint(eye, target, focal_length, rng.normal(0, 0.03))

    return Place(parts, _daylight(rng), viewpoint, np.zeros(3), 0.6)


def yard(rng: np.random.Generator, library: Library) -> Place:
    props = Props(rng, library)
    materials, is_wild = props.materials, rng.random() < 0.45
    half = rng.uniform(2.2, 4) if is_wild else rng.uniform(3, 7)
    soil = materials.soil(rng.uniform(0.8, 3))
    parts = [_ground(soil)]
    lawn = Floor([-half, -half], [half, half])
    if is_wild:
        parts += _rough_ground(props, half, soil)
    else:
        corner = lawn.anywhere(rng, 0.02) * [0.5, 1, 0.5]
        parts.append(box([-half, 0, -half], corner, materials.paving(rng.uniform(1, 2.5))))
        for yaw in np.arange(4) * np.pi / 2:
            borders: Makers[Model] = {
                lambda: _building(props, 2 * half, materials.facade()): 3,
                lambda: props.fence(2 * half): 3,
                lambda: [
                    box([-half, 0, -0.3], [half, rng.uniform(0.5, 2), 0], materials.facade())
                ]: 2,
                list: 2,
            }
            parts += moved(pick(rng, borders)(), -half * heading(yaw), yaw)

    rock = materials.stone(rng.uniform(0.6, 2), "stone", "earth")
    makers = {
        lambda: _rock(props, rock): 1 + 5 * is_wild,
        lambda: _bush(props): 3,
        lambda: _canes(props): 0.3 + 2 * is_wild,
        lambda: props.piece("person") or props.person(): 1.5,
        lambda: _outdoor_thing(props): 7 - 6 * is_wild,
    }
    sights = [np.zeros(3)]
    for _ in range(rng.integers(8, 22)):
        thing = lawn.scatter(rng, pick(rng, makers)())
        parts += thing
        sights += [thing[0].mesh.vertices.mean(0).clip(None, [half, 1.2, half])] if thing else []
    tree = props.tree(rng.uniform(4, 9))
    for _ in range(rng.integers(2, 10)):
        place = heading(rng.uniform(0, 6.3)) * half * rng.uniform(0.4, 3)
        parts += moved(tree, place, rng.uniform(0, 6.3), rng.uniform(0.6, 1.3))
    focal_length = log_uniform(rng, 0.8, 1.9)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        target = rng.normal(sights[rng.integers(len(sights))], 0.2)
        eye = target + heading(rng.uniform(0, 6.3), rng.uniform(0.05, 0.7)) * log_uniform(rng, 1, 6)
        eye = eye.clip([0.3 - half, 0.4, 0.3 - half], [half - 0.3, 9, half - 0.3])
        return Viewpoint(eye, target, focal_length, rng.normal(0, 0.05))

    return Place(parts, _daylight(rng), viewpoint, np.zeros(3), 0.35)


def _daylight(rng: np.random.Generator) -> list[Light]:
    suns = [skies.random_sun(rng, rng.uniform(0, 6.3)) for _ in range(2)]
    return [*suns, Sky(skies.open_sky(rng))]


def _ground(material: Material) -> Part:
    return sheet([-_HORIZON, 0, -_HORIZON], [2 * _HORIZON, 0, 0], [0, 0, 2 * _HORIZON], material)


def _outdoor_thing(props: Props) -> Model:
    makers = {
        lambda: props.piece("outdoor") or props.chair(): 5,
        lambda: props.piece("extra") or props.table(): 1,
        lambda: props.piece("person") or props.person(): 2,
        props.signpost: 1.5,
        lambda: props.plant(props.rng.uniform(0.6, 1.8)): 1,
    }
    return pick(props.rng, makers)()


def _rough_ground(props: Props, half: float, soil: Material) -> Model:
    """Lumps that rise into banks all around, with undergrowth on them."""
    rng, side = props.rng, 128
    x, z = np.mgrid[-2 : 2 : side * 1j, -2 : 2 : side * 1j] * half
    banks = np.maximum(np.hypot(x, z) - half, 0) * rng.uniform(0, 1.2)
    lumps = fractal(rng, side, rng.uniform(1.2, 1.7))[..., 0] * rng.uniform(0.03, 0.1)
    terrain = patch(np.dstack([x, banks + lumps * (1 + 3 * np.tanh(banks)), z]))
    spots = rng.choice(terrain.vertices, 200)
    undergrowth = props.leaves(spots, 0.12, int(log_uniform(rng, 500, 15000)), 0.07)
    return [Part(terrain, soil), undergrowth]


def _rock(props: Props, material: Material) -> Model:
    """Broken into flat faces."""
    rng = props.rng
    corners = unit(rng.normal(size=(int(log_uniform(rng, 12, 300)), 3)))
    triangles = scipy.spatial.ConvexHull(corners).simplices
    corners *= rng.lognormal(0, 0.08, (len(corners), 1))
    rock = standing([Part(Mesh(corners, triangles, False), material)], rng.lognormal(-0.4, 0.5, 3))
    return moved(rock, [0, -0.08, 0])


def _bush(props: Props) -> Model:
    rng, size = props.rng, props.rng.uniform(0.25, 0.6)
    clumps = np.abs(rng.normal(0, size, (12, 3)))
    return standing([props.leaves(clumps, 0.3 * size, 1200, size * rng.uniform(0.08, 0.2))])


def _canes(props: Props) -> Model:
    """Reeds, saplings or bamboo."""
    rng, stem = props.rng, props.materials.foliage(0.3)
    height, count = log_uniform(rng, 0.4, 4), rng.integers(10, 40)
    feet = rng.normal(0, [0.35, 0, 0.35], (count, 3))
    tips = feet + rng.normal([0, height, 0], 0.12 * height, (count, 3))
    radii = [0.01 * height, 0.004 * height]
    canes = merged([tube(foot, tip, radii, stem) for foot, tip in zip(feet, tips, strict=True)])
    return [canes, props.leaves(0.8 * tips, 0.12 * height, 300, 0.04 * height)]


def _building(props: Props, width: float, facade: Material) -> Model:
    """Its front is the plane z = 0."""
    rng, materials = props.rng, props.materials
    storeys, x = rng.integers(1, 5), width / 2
    height, eaves = storeys * _STOREY + 0.4, rng.uniform(0.1, 0.7)
    trim = materials.plain(color(rng, "white", "white", "stone", "dark wood"))
    glass = Material(color(rng, "black"), reflectance=0.08, roughness=0.03)
    half, tall, ledge = rng.uniform(0.4, 0.9), rng.uniform(1.1, 1.8), rng.choice([0.12, 0.12, 0.7])
    frames = [box([-x - eaves, height, -9], [x + eaves, height + 0.25, eaves], trim)]
    panes = []
    for middle in np.linspace(-x, x, int(width / rng.uniform(2.2, 3)) * 2 + 1)[1::2]:
        for y in 0.9 + _STOREY * np.arange(storeys):
            left, right = middle - half, middle + half
            frames.append(box([left - 0.1, y - 0.1, 0], [right + 0.1, y + tall + 0.1, 0.04], trim))
            frames.append(box([left - 0.15, y - 0.18, 0], [right + 0.15, y - 0.1, ledge], trim))
            for start, end in ((left, middle - 0.03), (middle + 0.03, right)):
                panes.append(sheet([start, y, 0.045], [end - start, 0, 0], [0, tall, 0], glass))
    door = rng.uniform(-x, x - 1.1)
    model = [box([-x, 0, -9], [x, height, 0], facade), merged(frames), merged(panes)]
    model.append(box([door, 0, 0], [door + 1.1, 2.3, 0.14], materials.plain()))
    if rng.random() < 0.25:
        model.append(sheet([door - 1, 2.6, 0.15], [3, 0, 0], [0, 0.9, 0], materials.artwork()))
    return model
