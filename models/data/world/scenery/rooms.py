"""Furnished rooms with windows and lamps, seen as a whole or across a table."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.colors import color, pick
from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.shapes import rotation
from pointops.models.data.world.lights import Bulb, Lamps, Light, Opening, Sky
from pointops.models.data.world.scenery import skies
from pointops.models.data.world.scenery.library import Library
from pointops.models.data.world.scenery.materials import Material, pictured
from pointops.models.data.world.scenery.parts import (
    Floor,
    Model,
    Place,
    Viewpoint,
    ball,
    bounds,
    box,
    heading,
    hidden,
    merged,
    moved,
    sheet,
    size_of,
    tube,
)
from pointops.models.data.world.scenery.patterns import ornament
from pointops.models.data.world.scenery.props import Props

_THEMES = {"living room": 4, "bedroom": 2, "kitchen": 2, "office": 2, "bathroom": 1}
_UP, _DOWN = np.array([[0, 1, 0], [0, -1, 0]])
_WHITE = np.full(3, 0.9, np.float32)


class _Wall(NamedTuple):
    """In its own frame it is centred on x = 0 and the room lies toward z."""

    yaw: float
    half_length: float
    center: np.ndarray
    space: Floor  # what hangs on it, by x and height

    def placed(self, model: Model, x: float = 0, y: float = 0, z: float = 0) -> Model:
        return moved(model, self.point(x, y, z), self.yaw)

    def point(self, x: float, y: float, z: float) -> np.ndarray:
        return self.center + rotation(0, self.yaw, 0) @ [x, y, z]

    def claim(self, x: float, low: float, high: float, width: float) -> bool:
        return self.space.claim([x, 0, (low + high) / 2], [width, 0, high - low], 0)


def room(rng: np.random.Generator, library: Library) -> Place:
    home = _Room(Props(rng, library))
    home.furnish()
    home.hang_things()
    focal_length = log_uniform(rng, 0.7, 1.45)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        for _ in range(20):
            eye = home.floor.anywhere(rng, rng.uniform(0.9, 1.8)) * [0.9, 1, 0.9]
            target = rng.normal(home.sights[rng.integers(len(home.sights))], 0.25)
            if np.linalg.norm((target - eye)[::2]) > 0.4 * np.linalg.norm(home.floor.high * 2):
                break
        target[1] += rng.choice([0, rng.uniform(0, 0.9)])
        return Viewpoint(eye, target, focal_length, rng.normal(0, 0.04))

    lights = home.lights()
    return Place(
        home.parts, lights, viewpoint, np.array([0, 0.8, 0]), 0.085 * home.floor.high.max() ** 0.7
    )


def table_top(rng: np.random.Generator, library: Library) -> Place:
    props = Props(rng, library)
    home, table = _Room(props), props.table()
    size = size_of(table)
    position, yaw = home.stand(table, rng.random() < 0.6) or (np.zeros(3), 0)
    things = props.strew(-size[::2] / 2, size[::2] / 2, size[1], int(rng.integers(8, 32)))
    home.parts += moved(things, position, yaw)
    top = position + size[1] * _UP
    home.sights = [top]
    lights = home.lights(top)
    home.furnish(0.5)
    home.hang_things()
    focal_length = log_uniform(rng, 0.9, 1.9)

    def viewpoint(rng: np.random.Generator) -> Viewpoint:
        target = rng.normal(top + 0.07 * _UP, [0.12, 0.03, 0.12])
        away = heading(rng.normal(yaw, 0.7), rng.uniform(0.15, 1.1))
        eye = target + away * focal_length * rng.uniform(0.45, 1.1)
        return Viewpoint(home.inside(eye), target, focal_length, rng.normal(0, 0.06))

    return Place(home.parts, lights, viewpoint, top, 0.07)


class _Room:
    def __init__(self, props: Props) -> None:
        self._props, self._rng = props, props.rng
        rng, materials = props.rng, props.materials
        x, z = log_uniform(rng, 1.6, 3.6) * rng.uniform(0.8, 1.25, 2)
        self._height = rng.uniform(2.4, 2.7 + 0.25 * x)
        self._thickness = rng.uniform(0.12, 0.35)
        self.floor = Floor([-x, -z], [x, z])
        self.sights: list[np.ndarray] = [np.array([0, 0.8, 0])]  # what cameras turn to
        self._windows: list[tuple[Opening, _Wall]] = []
        self._trim = materials.plain(color(rng, "white")) if rng.random() < 0.65 else props.hard()

        paint = materials.wall()
        ceiling = materials.plain(color(rng, "white"), 0) if rng.random() < 0.85 else paint
        low, high = np.array([-x, 0, -z]) - self._thickness, np.array([x, 0, z]) + self._thickness
        self.parts = [
            box(low, high * [1, 0, 1], materials.floor()),
            box(low * [1, 0, 1] + self._height * _UP, high + self._height * _UP, ceiling),
        ]
        self._walls = []
        for number, (length, distance) in enumerate([(x, z), (z, x)] * 2):
            yaw = number * np.pi / 2
            space = Floor([-length, 0], [length, self._height])
            wall = _Wall(yaw, length, -distance * heading(yaw), space)
            self._walls.append(wall)
            has_windows = number == 0 or rng.random() < 0.22
            self._build(wall, paint if rng.random() < 0.85 else materials.wall(), has_windows)
        if rng.random() < 0.15:
            beams = np.arange(-x + 0.4, x, rng.uniform(0.6, 1.5))
            under, top = self._height - rng.uniform(0.1, 0.3), self._height
            self.parts.append(
                merged([box([s, under, -z], [s + 0.15, top, z], self._trim) for s in beams])
            )

    def inside(self, point: np.ndarray) -> np.ndarray:
        x, z = self.floor.high - 0.15
        return point.clip([-x, 0.15, -z], [x, self._height - 0.15, z])

    def stand(self, model: Model, by_wall: bool) -> tuple[np.ndarray, float] | None:
        """Finds it a place, if there is one."""
        rng, size = self._rng, size_of(model)
        for _ in range(30):
            wall = self._walls[rng.integers(4)]
            x = rng.uniform(-1, 1) * wall.half_length
            position = wall.point(x, 0, size[2] / 2 + 0.03) if by_wall else self.floor.anywhere(rng)
            yaw = wall.yaw + (0 if by_wall else rng.choice([0, rng.normal(0, 0.5)]))
            hides_window = by_wall and size[1] > 1.2 and any(w is wall for _, w in self._windows)
            if not hides_window and self.floor.claim(position, size, yaw):
                self.parts += moved(model, position, yaw)
                self.sights.append(position + min(size[1], 1) * _UP)
                return position, yaw
        return None

    def furnish(self, fullness: float = 1) -> None:
        rng, props = self._rng, self._props
        theme = pick(rng, _THEMES)
        if rng.random() < 0.14:
            self.stand(props.stairs(self._height - rng.uniform(0, 1)), True)
        if rng.random() < 0.1:
            self._rows_of_desks()
        if rng.random() < 0.4:
            self._rug()
        makers = {
            lambda: self.stand(props.piece(theme) or props.sofa(), rng.random() < 0.85): 9,
            lambda: self.stand(props.piece("seat", 0.85) or props.chair(), rng.random() < 0.4): 2,
            lambda: self.stand(props.piece("extra") or props.clutter(), rng.random() < 0.6): 2,
            lambda: self.stand(props.piece("person", 0.9) or props.person(), False): 0.4,
            lambda: self.stand(props.plant(rng.uniform(0.6, 1.6)), True): 0.8,
            lambda: self.stand(props.shelves(), True): 1.2,
            lambda: self.stand(props.sofa(), True): 0.5,
            lambda: self.stand(self._laden(props.cabinet()), True): 2.5,
            self._table_with_chairs: 2,
        }
        area = 4 * self.floor.high.prod()
        for _ in range(int(fullness * rng.uniform(0.5, 1.3) * (6 + 0.35 * area))):
            pick(rng, makers)()
        for _ in range(rng.integers(5)):
            self.parts += self.floor.scatter(rng, props.clutter())

    def hang_things(self) -> None:
        rng, props = self._rng, self._props
        for _ in range(rng.integers(3, 14)):
            wall = self._walls[rng.integers(4)]
            model = props.piece("hanging", 0.3) or moved(
                props.framed(), [0, rng.uniform(1.2, 1.9), 0]
            )
            low, high = bounds(model)
            x = rng.uniform(-1, 1) * wall.half_length
            if wall.claim(x, low[1], high[1], high[0] - low[0]):
                self.parts += wall.placed(model, x, 0, -low[2])

    def lights(self, near: np.ndarray | None = None) -> list[Light]:
        """A sun that shines in, the sky, and two sets of lamps, one of them `near` a point."""
        rng = self._rng
        window, wall = self._windows[rng.integers(len(self._windows))]
        sun = skies.random_sun(rng, wall.yaw + np.pi + rng.uniform(-1, 1), 0.95)
        if near is not None:
            through = unit(window.center() - near)
            sun = sun._replace(direction=through) if through[1] > 0.1 else sun
        patch = window.center() - sun.direction * window.center()[1] / sun.direction[1]
        if near is None:
            self.sights += [self.inside(patch) + 0.3 * _UP] * (1 + len(self.sights) // 4)
        if rng.random() < 0.3:
            clumps = rng.normal(window.center() + rng.uniform(2.5, 5) * sun.direction, 0.7, (14, 3))
            self.parts += hidden([self._props.leaves(clumps, 0.22, 700, 0.06)])
        sky = Sky(skies.surroundings(rng, self._props.library), tuple(w for w, _ in self._windows))
        lights: list[Light] = [sun, sky]
        overhead = {self._panels: 3, self._globes: 4, self._spots: 2}
        lights.append(Lamps(tuple(pick(rng, overhead)(len(lights)))))
        if rng.random() < (0.5 if near is None else 0.15):
            lights.append(Lamps(tuple(self._shaded_lamp(len(lights)))))
        else:
            lights.append(Lamps((self._unseen_lamp(near),)))
        return lights

    def _build(self, wall: _Wall, paint: Material, has_windows: bool) -> None:
        rng, half, back = self._rng, wall.half_length, -self._thickness
        count = rng.integers(1, 2 + int(half / 1.2)) if has_windows else 0
        bay = 2 * half / max(count, 1)
        width = min(bay * rng.uniform(0.3, 0.85), 3)
        sill, lintel = rng.choice([0.12, 0.7, 0.9, 1.1]), self._height - rng.uniform(0.2, 0.55)
        shift = rng.uniform(0.15, 0.85) * (bay - width)
        lefts = -half + shift + bay * np.arange(count)
        edges = [-half + back, *np.c_[lefts, lefts + width].ravel(), half - back]
        slabs = [
            box([left, 0, back], [right, self._height, 0], paint)
            for left, right in zip(edges[::2], edges[1::2], strict=True)
        ]
        model = [box([-half, 0, 0], [half, rng.choice([0.07, 0.12]), 0.015], self._trim)]
        dressing = self._window(width, sill, lintel) if count else []
        for left in lefts:
            slabs.append(box([left, 0, back], [left + width, sill, 0], paint))
            slabs.append(box([left, lintel, back], [left + width, self._height, 0], paint))
            model += moved(dressing, [left, 0, 0])
            wall.claim(left + width / 2, sill, lintel, width)
            corner = wall.point(left, sill, back)
            across, up = (
                wall.point(left + width, sill, back) - corner,
                np.array([0, lintel - sill, 0]),
            )
            self._windows.append((Opening(corner, across, up), wall))
        x = rng.uniform(-1, 1) * (half - 0.55)
        if not count and rng.random() < 0.5 and wall.claim(x, 0, 2.1, 1):
            leaf = box([-0.42, 0, 0], [0.42, 2.03, 0.03], self._props.hard())
            door = [leaf, box([-0.5, 0, 0], [0.5, 2.1, 0.02], self._trim)]
            model += moved(self._props.piece("door", 0.6) or door, [x, 0, 0])
        elif not count and rng.random() < 0.25:
            pier = rng.uniform(0.15, 0.6, 2)
            slabs.append(box([x - pier[0], 0, 0], [x + pier[0], self._height, pier[1]], paint))
            self.floor.claim(wall.point(x, 0, pier[1] / 2), [2 * pier[0], 0, pier[1]], wall.yaw)
        elif not count and rng.random() < 0.15:
            dado = [half, rng.uniform(0.8, 1.4), 0.008]
            model.append(box([-half, 0, 0], dado, self._props.materials.wall()))
        self.parts += wall.placed([merged(slabs), *model])

    def _window(self, width: float, sill: float, lintel: float) -> Model:
        """Its frame, and perhaps a blind and curtains."""
        rng, trim = self._rng, self._trim
        z, bar = -0.7 * self._thickness, rng.uniform(0.012, 0.035)
        frame = [box([-0.04, sill - 0.03, z], [width + 0.04, sill + 0.005, 0.05], trim)]
        for x in np.linspace(0, width, rng.integers(2, 4 + int(width))):
            frame.append(box([x - bar, sill, z], [x + bar, lintel, z + 0.05], trim))
        for y in np.linspace(sill, lintel, rng.integers(2, 6)):
            frame.append(box([0, y - bar, z], [width, y + bar, z + 0.04], trim))
        if rng.random() < 0.22:
            step, tilt = rng.uniform(0.04, 0.1), rng.uniform(-0.1, 0.5)
            slat = 0.75 * step * heading(np.pi, tilt)
            for y in np.arange(rng.choice([sill, rng.uniform(sill, lintel)]), lintel, step):
                frame.append(sheet([0, y, -0.005], [width, 0, 0], slat, trim))
        model = [merged(frame)]
        if rng.random() < 0.35:
            drawn = width * rng.uniform(0.2, 0.4) + 0.15
            curtain = self._props.curtain(drawn, rng.choice([0.03, sill]), lintel + 0.12)
            model += moved(curtain, [-0.2, 0, 0]) + moved(curtain, [width + 0.2 - drawn, 0, 0])
        return model

    def _rug(self) -> None:
        rng, props = self._rng, self._props
        x, z = self.floor.high * rng.uniform(0.25, 0.65, 2)
        oriental = pictured(ornament(rng, color(rng, "muted", "beige", "dark wood")))
        material = oriental if rng.random() < 0.3 else props.materials.fabric()
        rug = sheet([-x, 0.006, -z], [2 * x, 0, 0], [0, 0, 2 * z], material)
        self.parts += moved([rug], 0.3 * self.floor.anywhere(rng))

    def _laden(self, model: Model) -> Model:
        size = size_of(model)
        count = int(self._rng.integers(7))
        return model + self._props.strew(-0.42 * size[::2], 0.42 * size[::2], size[1], count)

    def _table_with_chairs(self) -> None:
        rng, props = self._rng, self._props
        table = props.piece("table", 0.6) or props.table()
        size, chair = size_of(table), props.piece("seat", 0.8) or props.chair()
        group = self._laden(table)
        for side in (-1, 1) if size[1] > 0.6 else ():
            for x in np.arange(0.35 - size[0] / 2, size[0] / 2 - 0.2, 0.65)[: rng.integers(3)]:
                yaw = rng.normal(np.pi * (side > 0), 0.25)
                group += moved(chair, [x, 0, side * (size[2] / 2 + 0.12)], yaw)
        self.stand(group, rng.random() < 0.25)

    def _rows_of_desks(self) -> None:
        rng, props = self._rng, self._props
        desk = props.piece("table", 0.4) or props.table()
        size = size_of(desk)
        desk = desk + moved(props.chair(), [0, 0, -size[2] / 2 - 0.1])
        for x in np.arange(self.floor.low[0] + 1, self.floor.high[0], size[0] + 0.45)[:4]:
            for z in np.arange(self.floor.low[1] + 1.2, self.floor.high[1] - 0.8, size[2] + 0.7)[
                :4
            ]:
                if self.floor.claim([x, 0, z], size, 0):
                    self.parts += moved(desk, [x, 0, z], rng.normal(0, 0.03))

    def _ceiling_grid(self) -> list[np.ndarray]:
        rng = self._rng
        counts = rng.integers(1, 3, 2)
        shift = rng.normal(0, 0.15, 2).clip(-0.3, 0.3)
        cells = [(2 * np.array(cell) + 1) / counts - 1 + shift for cell in np.ndindex(*counts)]
        return [np.insert(cell * self.floor.high, 1, self._height) for cell in cells]

    def _panels(self, switch: int) -> list[Bulb]:
        half = np.array([self._rng.uniform(0.05, 0.3), 0, self._rng.uniform(0.2, 0.6)])
        glass = Material(_WHITE, emission=np.pi / (4 * half[0] * half[2]), switch=switch)
        places = self._ceiling_grid()
        self.parts += [box(place - half + 0.03 * _DOWN, place + half, glass) for place in places]
        return [Bulb(place + 0.035 * _DOWN, half, _DOWN, 0, 1) for place in places]

    def _globes(self, switch: int) -> list[Bulb]:
        radius, drop = log_uniform(self._rng, 0.04, 0.18), self._rng.uniform(0.25, 0.7)
        glass = Material(_WHITE, emission=1 / radius**2, switch=switch)
        bulbs = []
        for place in self._ceiling_grid()[: self._rng.integers(1, 4)]:
            center = place + drop * _DOWN
            self.parts += [
                ball(center, radius, glass),
                tube(place, center, [0.005] * 2, self._trim),
            ]
            bulbs.append(Bulb(center, np.full(3, 0.55 * radius), _DOWN, clearance=2 * radius))
        return bulbs

    def _spots(self, switch: int) -> list[Bulb]:
        rng, half = self._rng, np.array([0.035, 0.005, 0.035])
        glass = Material(_WHITE, emission=60, switch=switch)
        places = [self.inside(place * rng.uniform(1, 1.8)) for place in self._ceiling_grid()]
        places = [place + 0.14 * _UP for place in places]
        self.parts += [ball(place, half, glass) for place in places]
        cutoff, fade = rng.uniform(0.3, 0.8), rng.uniform(0.08, 0.4)
        return [Bulb(place + 0.02 * _DOWN, half, _DOWN, cutoff, fade) for place in places]

    def _shaded_lamp(self, switch: int) -> list[Bulb]:
        """Light leaves a standing lamp's shade at both ends, and weakly through its cloth."""
        rng = self._rng
        height, radius, through = (
            rng.uniform(0.9, 1.7),
            rng.uniform(0.12, 0.22),
            rng.uniform(0.1, 0.4),
        )
        cloth = Material(color(rng, "white", "beige"), emission=through / radius**2, switch=switch)
        radii = [radius, radius * rng.uniform(0.6, 1)]
        shade = tube([0, height - radius, 0], [0, height + 0.6 * radius, 0], radii, cloth)
        pole = tube([0, 0, 0], [0, height - 0.12, 0], [0.03, 0.012, 0.012], self._props.hard())
        place = self.stand([shade, pole], True)
        if place is None:
            return [self._unseen_lamp(None)]
        center = place[0] + [0, height, 0]
        glow = Bulb(center, np.full(3, 0.5 * radius), _DOWN, clearance=2 * radius, power=through)
        return [Bulb(center, np.full(3, 0.025), _DOWN), glow]

    def _unseen_lamp(self, near: np.ndarray | None) -> Bulb:
        """A bare bulb, a torch or a soft box, anywhere."""
        rng = self._rng
        target = self.sights[rng.integers(len(self.sights))] if near is None else near
        away = heading(np.arctan2(-target[0], -target[2]) + rng.normal(0, 1), rng.uniform(0.2, 1))
        center = self.inside(target + away * rng.uniform(0.8, 2.8))
        half = np.full(3, log_uniform(rng, 0.01, 0.14))
        cutoff = rng.choice([-3, rng.uniform(0, 0.85)])
        return Bulb(center, half, unit(target - center), cutoff, rng.uniform(0.1, 0.5))
