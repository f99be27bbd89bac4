"""A scene, and the few shapes and moves that it is put together with."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.numbers import unit
from pointops.models.data.render.shapes import Mesh, patch, primitive, rotation
from pointops.models.data.world.lights import Light
from pointops.models.data.world.scenery.materials import Material

Point = Sequence[float] | np.ndarray
_STILL = np.eye(3)


class Part(NamedTuple):
    mesh: Mesh
    material: Material
    uvs: np.ndarray | None = None  # of the vertices, with v up
    is_hidden: bool = False  # from cameras, but not from light: it stands for something out of view


Model = list[Part]  # it stands on the origin


class Viewpoint(NamedTuple):
    eye: np.ndarray
    target: np.ndarray
    focal_length: float  # in image heights
    roll: float = 0


class Place(NamedTuple):
    parts: list[Part]
    lights: list[Light]
    viewpoint: Callable[[np.random.Generator], Viewpoint]
    focus: np.ndarray  # where bounced light is finest
    cell: float  # and how fine it is there


def heading(azimuth: float, elevation: float = 0) -> np.ndarray:
    """A unit vector, which is z for angles of 0."""
    level = np.cos(elevation)
    return np.array([level * np.sin(azimuth), np.sin(elevation), level * np.cos(azimuth)])


def fitted(mesh: Mesh, low: Point, high: Point, material: Material) -> Part:
    """A mesh that fills the cube [-1, 1]^3, stretched to lie between two corners."""
    return Part(mesh.placed(np.subtract(high, low) / 2, _STILL, np.add(low, high) / 2), material)


def box(low: Point, high: Point, material: Material) -> Part:
    return fitted(primitive("box"), low, high, material)


def sheet(corner: Point, across: Point, up: Point, material: Material) -> Part:
    """A rectangle that shows its material's picture once."""
    uvs = np.mgrid[:2, :2].transpose(1, 2, 0).astype(float)
    mesh = patch(corner + uvs @ np.array([across, up]))
    return Part(mesh._replace(smooth=False), material, uvs.reshape(-1, 2))


def tube(start: Point, end: Point, radii: Sequence[float], material: Material) -> Part:
    """Open at both ends, with radii at even steps along it."""
    axis = np.subtract(end, start)
    first = unit(np.cross(axis, [0.53, 0.01, 0.85]))
    angles = np.linspace(0, 2 * np.pi, 17)[:, None]
    ring = np.cos(angles) * first + np.sin(angles) * unit(np.cross(axis, first))
    centers = np.linspace(start, end, len(radii))
    return Part(patch(centers[:, None] + np.multiply.outer(radii, ring)), material)


def ball(center: Point, radius: float | np.ndarray, material: Material) -> Part:
    radii = np.broadcast_to(radius, 3)
    rings = np.sin(np.linspace(0, np.pi, 11))[:, None]
    polar, angles = np.linspace(0, np.pi, 11)[:, None], np.linspace(0, 2 * np.pi, 21)
    grid = np.dstack(
        np.broadcast_arrays(rings * np.cos(angles), np.cos(polar), rings * np.sin(angles))
    )
    return Part(patch(center + radii * grid), material)


def transformed(model: Model, matrix: np.ndarray, position: Point) -> Model:
    def move(mesh: Mesh) -> Mesh:
        return mesh._replace(vertices=mesh.vertices @ matrix.T + position)

    return [part._replace(mesh=move(part.mesh)) for part in model]


def moved(model: Model, position: Point, yaw: float = 0, scale: float = 1) -> Model:
    return transformed(model, scale * rotation(0, yaw, 0), position)


def hidden(model: Model) -> Model:
    return [part._replace(is_hidden=True) for part in model]


def bounds(model: Model) -> tuple[np.ndarray, np.ndarray]:
    coordinates = np.hstack([part.mesh.vertices.T for part in model]).copy("C")
    return coordinates.min(1), coordinates.max(1)


def size_of(model: Model) -> np.ndarray:
    low, high = bounds(model)
    return high - low


def standing(model: Model, size: Point | None = None) -> Model:
    """With the middle of its base at the origin, and stretched to a size if one is given."""
    low, high = bounds(model)
    scale = np.ones(3) if size is None else size / np.maximum(high - low, 1e-9)
    base = (low + high) / 2
    base[1] = low[1]
    return transformed(model, np.diag(scale), -base * scale)


def merged(parts: list[Part]) -> Part:
    """Parts of one material as one, which is quicker to move and to shade."""
    starts = np.cumsum([0] + [len(part.mesh.vertices) for part in parts[:-1]])
    vertices = np.concatenate([part.mesh.vertices for part in parts])
    triangles = [part.mesh.triangles + start for part, start in zip(parts, starts, strict=True)]
    return Part(Mesh(vertices, np.concatenate(triangles), parts[0].mesh.smooth), parts[0].material)


class Floor:
    """A rectangle of level ground, and what already stands on it. Corners are (x, z)."""

    def __init__(self, low: Point, high: Point) -> None:
        self.low, self.high = np.array(low, float), np.array(high, float)
        self._taken: list[tuple[np.ndarray, np.ndarray]] = []

    def claim(self, position: Point, size: Point, yaw: float) -> bool:
        """Takes the room for something, if it is free."""
        center = np.array(position)[::2]
        half = (np.abs(rotation(0, yaw, 0)) @ size)[::2] / 2 - 0.005
        if (center - half < self.low).any() or (center + half > self.high).any():
            return False
        if any(
            (np.abs(center - other) < 0.9 * (half + reach)).all() for other, reach in self._taken
        ):
            return False
        self._taken.append((center, half))
        return True

    def anywhere(self, rng: np.random.Generator, height: float = 0) -> np.ndarray:
        x, z = rng.uniform(self.low, self.high)
        return np.array([x, height, z])

    def scatter(self, rng: np.random.Generator, model: Model, height: float = 0) -> Model:
        """The model at some free place, or nothing if a few tries find none."""
        size = size_of(model)
        for _ in range(6):
            position, yaw = self.anywhere(rng, height), rng.uniform(0, 2 * np.pi)
            if self.claim(position, size, yaw):
                return moved(model, position, yaw)
        return []
