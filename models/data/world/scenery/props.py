"""Furniture, plants, people and clutter: from the library, or else made of simple shapes."""

import functools
import itertools

import numpy as np

from pointops.models.data.darkroom.colors import Makers, color, pick
from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.shapes import Mesh, patch, random_shape
from pointops.models.data.world.scenery.library import Library
from pointops.models.data.world.scenery.materials import Material, Materials
from pointops.models.data.world.scenery.parts import (
    Floor,
    Model,
    Part,
    Point,
    ball,
    box,
    fitted,
    merged,
    sheet,
    standing,
    tube,
)

_CORNERS = ((-1, -1), (-1, 1), (1, -1), (1, 1))
_LEAF = np.array([[-1, 0], [-0.4, 0.5], [0.3, 0.45], [1, 0], [0.3, -0.45], [-0.4, -0.5]])
_LEAF_TRIANGLES = np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 5]])


class Props:
    """Draws the things of one scene, which share a few materials as those of a home do."""

    def __init__(self, rng: np.random.Generator, library: Library, side: int = 256) -> None:
        self.rng, self.library = rng, library
        self.materials = Materials(rng, library.swatch, side)
        self._hard = functools.cache(lambda _: self.materials.furniture())
        self._soft = functools.cache(lambda _: self.materials.fabric())
        self._small = functools.cache(lambda _: self.materials.thing(0.2))

    def hard(self) -> Material:
        return self._hard(self.rng.integers(5))

    def soft(self) -> Material:
        return self._soft(self.rng.integers(4))

    def small(self) -> Material:
        return self._small(self.rng.integers(14))

    def piece(self, use: str, chance: float = 1) -> Model:
        """From the library by that chance, with some materials changed; else empty."""
        rng = self.rng

        def refinished(part: Part) -> Part:
            material = part.material
            if use != "person" and rng.random() < (0.45 if material.picture is None else 0.15):
                material = pick(rng, {self.hard: 2, self.soft: 1, self.materials.plain: 3})()
            elif not material.is_metal:
                material = self.materials.finished(material, 0.1 if use == "person" else 0.6)
            return part._replace(material=material)

        return list(map(refinished, self.library.piece(rng, use))) if rng.random() < chance else []

    def shape(self, chances: dict[str, int], size: Point, material: Material) -> Model:
        mesh = random_shape(self.rng, self.library.assets, chances)
        upright = mesh._replace(vertices=mesh.vertices * [1, -1, -1])
        return standing([Part(upright, material)], size)

    def clutter(self) -> Model:
        rng = self.rng
        size = log_uniform(rng, 0.06, 0.28) * rng.uniform(0.6, 1.4, 3)
        shapes = {"box": 8, "vessel": 5, "cylinder": 3, "pebble": 3, "blob": 1}
        makers: Makers[Model] = {
            lambda: self.piece("small"): 10,
            lambda: self.library.scan(rng): 1.5,
            self._papers: 2.5,
            lambda: self.plant(rng.uniform(0.2, 0.5)): 0.7,
            list: 4,
        }
        return pick(rng, makers)() or self.shape(shapes, size, self.small())

    def strew(self, low: Point, high: Point, height: float, count: int) -> Model:
        """Clutter on a level rectangle."""
        top = Floor(low, high)
        return [
            part for _ in range(count) for part in top.scatter(self.rng, self.clutter(), height)
        ]

    def table(self) -> Model:
        rng = self.rng
        x, z, height = (
            rng.uniform(0.4, 0.95),
            rng.uniform(0.3, 0.55),
            rng.choice([0.45, 0.75, 0.75]),
        )
        top = box([-x, height - rng.uniform(0.02, 0.06), -z], [x, height, z], self.hard())
        return [top, self._legs(x - 0.05, z - 0.05, height - 0.02)]

    def chair(self) -> Model:
        material = self.hard()
        seat = box([-0.21, 0.42, -0.21], [0.21, 0.46, 0.21], material)
        back = box([-0.21, self.rng.uniform(0.55, 0.75), -0.22], [0.21, 0.88, -0.19], material)
        posts = [box([x, 0.44, -0.21], [x + 0.03, 0.8, -0.18], material) for x in (-0.2, 0.17)]
        return [merged([seat, back, *posts]), self._legs(0.19, 0.19, 0.42)]

    def sofa(self) -> Model:
        rng, cloth = self.rng, self.soft()
        x, z = rng.uniform(0.45, 1.1), rng.choice([0.45, 0.45, 0.95])
        cushion = random_shape(rng, self.library.assets, {"pebble": 1})
        blocks = [([-x, 0.05, -z], [x, 0.48, z]), ([-x, 0.1, -z], [x, 0.9, 0.25 - z])]
        blocks += [([side - 0.1, 0.05, -z], [side + 0.1, 0.65, z]) for side in (-x, x)]
        pillow = fitted(cushion, [-0.3, 0.45, 0.22 - z], [0.15, 0.8, 0.4 - z], self.soft())
        return [*(fitted(cushion, low, high, cloth) for low, high in blocks), pillow]

    def cabinet(self) -> Model:
        rng, front = self.rng, self.hard()
        columns, rows = rng.integers(1, 5), rng.integers(1, 4)
        width, height = rng.uniform(0.35, 0.6), rng.choice([0.55, 0.9, 0.9, 2]) / rows
        body = box([0, 0, 0], [columns * width, rows * height, 0.45], self.hard())
        fronts, handles, metal = [], [], self.materials.metal()
        for x, y in np.ndindex(columns, rows):
            low = np.array([x * width + 0.005, y * height + 0.005, 0.45])
            fronts.append(box(low, np.add(low, [width - 0.01, height - 0.01, 0.02]), front))
            grip = np.add(low, [width / 2 - 0.06, 0.75 * height, 0.035])
            handles.append(box(grip, np.add(grip, [0.12, 0.012, 0.012]), metal))
        return standing([body, merged(fronts), merged(handles)])

    def shelves(self) -> Model:
        rng, material = self.rng, self.hard()
        x, levels = rng.uniform(0.35, 0.9), np.arange(rng.integers(3, 7)) * 0.36
        boards = [box([-x, y, -0.15], [x, y + 0.025, 0.15], material) for y in levels]
        boards += [
            box([s - 0.01, 0, -0.15], [s + 0.01, levels[-1], 0.15], material) for s in (-x, x)
        ]
        books: dict[Material, list[Part]] = {}
        things = []
        for y in levels[:-1] + 0.025:
            edges = -x + rng.uniform(0.015, 0.06, rng.integers(1, 40)).cumsum()
            edges = edges[edges < x]
            for left, right in itertools.pairwise(edges):
                top = [right - 0.002, y + rng.uniform(0.17, 0.3), rng.uniform(0.06, 0.13)]
                cover = self.small()
                books.setdefault(cover, []).append(box([left, y, -0.13], top, cover))
            things += self.strew([edges[-1], -0.17], [x, 0.17], y, 1)
        return [merged(boards), *map(merged, books.values()), *things]

    def stairs(self, height: float) -> Model:
        """They rise along x."""
        rng, material = self.rng, self.hard()
        width, is_open = rng.uniform(0.8, 1.2), rng.random() < 0.5
        steps, rails, rail = [], [], self.materials.plain()
        for number in range(int(height / 0.18)):
            x, y = 0.26 * number, 0.18 * (number + 1)
            steps.append(box([x, y - 0.05 if is_open else 0, 0], [x + 0.28, y, width], material))
            rails.append(tube([x + 0.1, y, width], [x + 0.1, y + 0.9, width], [0.012] * 2, rail))
        rails.append(tube([0.1, 1.08, width], [x + 0.1, y + 0.9, width], [0.025] * 2, rail))
        return standing([merged(steps), merged(rails)][: rng.integers(1, 3)])

    def framed(self) -> Model:
        """A picture, mirror or screen on the wall z = 0."""
        rng, materials = self.rng, self.materials
        x, y = log_uniform(rng, 0.12, 0.6) * rng.uniform(0.7, 1.3, 2)
        mirror = Material(color(rng, "white"), is_metal=True, roughness=0.02)
        faces: Makers[Material] = {materials.artwork: 8, materials.plain: 1.5, lambda: mirror: 0.7}
        face = pick(rng, faces)()
        border, depth = rng.uniform(0, 0.06), rng.choice([0.002, 0.03])
        frame = box([-x - border, -y - border, 0], [x + border, y + border, depth], self.hard())
        return [frame, sheet([-x, -y, depth + 0.002], [2 * x, 0, 0], [0, 2 * y, 0], face)]

    def curtain(self, width: float, low: float, high: float) -> Model:
        rng = self.rng
        y, x = np.mgrid[low:high:6j, 0:width:64j]
        phase = x * rng.uniform(25, 55) + 1.5 * np.sin(7 * x + rng.uniform(0, 6)) + 0.4 * y
        folds = 0.1 + rng.uniform(0.015, 0.045) * np.sin(phase)
        return [Part(patch(np.dstack([x, y, folds])), self.soft())]

    def leaves(self, centers: np.ndarray, spread: float, count: int, size: float) -> Part:
        """Of a half-length `size`, in clumps about the centres."""
        rng = self.rng
        places = rng.normal(centers[rng.integers(len(centers), size=count)], spread)
        along = unit(rng.normal(0, [1, 0.6, 1], (count, 3)))
        across = unit(np.cross(along, rng.normal([0, 1, 0], 0.7, (count, 3))))
        axes = np.stack([along, across * rng.uniform(0.3, 1.2)], 1)
        vertices = places[:, None] + _LEAF @ axes * size * rng.uniform(0.6, 1.3, (count, 1, 1))
        triangles = _LEAF_TRIANGLES + len(_LEAF) * np.arange(count)[:, None, None]
        mesh = Mesh(vertices.reshape(-1, 3), triangles.reshape(-1, 3), False)
        return Part(mesh, self.materials.foliage(3 * size))

    def tree(self, height: float, leaves: int = 2500) -> Model:
        rng = self.rng
        bark = self.materials.mottled(color(rng, "earth", "stone") * 0.7, 0.03 * height, 0.25)
        crown = height * np.array([1, 0, 1]) * rng.uniform(0.1, 0.24) + [0, 0.14 * height, 0]
        tips = rng.normal([0, 0.7 * height, 0], crown, (rng.integers(8, 22), 3))
        girth = height * rng.uniform(0.012, 0.03)
        limbs = [tube([0, 0, 0], [0, 0.75 * height, 0], [girth, 0.8 * girth, 0.3 * girth], bark)]
        for tip in tips:
            fork = [0, rng.uniform(0.25, 0.6) * height, 0]
            limbs.append(tube(fork, tip, [0.35 * girth, 0.1 * girth], bark))
        size = height * rng.uniform(0.6, 1.2) / np.sqrt(leaves)
        return [merged(limbs), self.leaves(tips, 0.055 * height, leaves, size)]

    def plant(self, height: float) -> Model:
        radii = height * np.array([0.11, 0.15])
        pot = tube([0, 0, 0], [0, 0.28 * height, 0], radii, self.materials.plain())
        return [pot, *self.tree(height, int(log_uniform(self.rng, 60, 400)))]

    def person(self) -> Model:
        rng, materials = self.rng, self.materials
        skin, shirt, trousers = materials.plain(color(rng, "skin")), self.soft(), self.soft()
        body = [ball([0, 1.62, 0], np.array([0.085, 0.115, 0.1]), skin)]
        body.append(ball([0, 1.17, 0], np.array([0.21, 0.37, 0.13]), shirt))
        for side in (-1, 1):
            foot = [0.12 * side, 0, rng.normal(0, 0.15)]
            body.append(tube([0.09 * side, 1, 0], foot, [0.09, 0.065, 0.045], trousers))
            shoulder = np.array([0.18 * side, 1.42, 0])
            elbow = shoulder + 0.3 * unit(rng.normal([0.5 * side, -1, 0], 0.5))
            wrist = elbow + 0.28 * unit(rng.normal([0, -0.4, 0.4], 0.6))
            body.append(tube(shoulder, elbow, [0.055, 0.045], shirt))
            body += [tube(elbow, wrist, [0.045, 0.03], skin), ball(wrist, 0.05, skin)]
        return body

    def hand(self) -> Model:
        """On a raised forearm."""
        rng, skin = self.rng, self.materials.plain(color(self.rng, "skin"))
        parts = [tube([0, 0, 0], [0, 0.6, 0], [0.055, 0.045, 0.028], skin)]
        parts.append(ball([0, 0.63, 0], np.array([0.048, 0.06, 0.03]), skin))
        reach = rng.uniform(0.06, 0.14)
        for angle in np.linspace(-1, 1, 5) * rng.uniform(0.3, 0.9):
            tip = [reach * np.sin(angle), 0.63 + reach * np.cos(angle), 0]
            parts.append(tube([0.02 * angle, 0.63, 0], tip, [0.012, 0.011, 0.008], skin))
        return [merged(parts)]

    def fence(self, length: float) -> Model:
        """Along x, about the origin."""
        rng, material = self.rng, self.hard()
        height, step = rng.uniform(0.8, 1.9), rng.uniform(0.1, 0.25)
        width, x = step * rng.uniform(0.15, 0.85), length / 2
        bars = [box([s, 0, 0], [s + width, height, 0.02], material) for s in np.arange(-x, x, step)]
        bars += [box([-x, y, 0.02], [x, y + 0.06, 0.05], material) for y in (0.2, height - 0.2)]
        return [merged(bars)]

    def signpost(self) -> Model:
        rng = self.rng
        height, half = rng.uniform(2, 4.5), rng.uniform(0.2, 0.45)
        pole = tube(
            [0, 0, 0], [0, height, 0], [rng.uniform(0.03, 0.08)] * 2, self.materials.plain()
        )
        corner = [-half, height - 2 * half, 0.09]
        return [pole, sheet(corner, [2 * half, 0, 0], [0, 2 * half, 0], self.materials.artwork())]

    def _legs(self, x: float, z: float, height: float) -> Part:
        half = self.rng.uniform(0.01, 0.03)
        material = self.hard() if self.rng.random() < 0.8 else self.materials.metal()
        ends = [np.array([x * right, 0, z * front]) for right, front in _CORNERS]
        low, high = np.array([[-half, 0, -half], [half, height, half]])
        return merged([box(end + low, end + high, material) for end in ends])

    def _papers(self) -> Model:
        """A sheet or a book."""
        rng = self.rng
        x, z = rng.uniform(0.07, 0.15, 2)
        height = rng.choice([0.001, rng.uniform(0.005, 0.05)])
        cover = sheet(
            [-x, height + 0.001, z], [2 * x, 0, 0], [0, 0, -2 * z], self.materials.artwork()
        )
        return [box([-x, 0, -z], [x, height, z], Material(color(rng, "white"))), cover]
