"""Random meshes that about fill the cube [-1, 1]^3."""

import functools
from typing import NamedTuple

import numpy as np
import open3d
import scipy.spatial

from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.render.assets import Assets, read_mesh

_SEGMENTS = 32  # in a half turn; normals are interpolated, so only outlines show them


class Mesh(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    smooth: bool = True  # else each triangle is a flat face

    def placed(self, half_size: np.ndarray, rotation: np.ndarray, center: np.ndarray) -> "Mesh":
        return self._replace(vertices=(self.vertices * half_size) @ rotation.T + center)

    def vertex_normals(self) -> np.ndarray:
        a, b, c = self.vertices[self.triangles.T]
        faces = np.repeat(np.cross(b - a, c - a), 3, 0)
        sums = [np.bincount(self.triangles.ravel(), x, len(self.vertices)) for x in faces.T]
        return unit(np.stack(sums, 1))


def rotation(pitch: float, yaw: float, roll: float) -> np.ndarray:
    """About x, y and z; the roll comes first and the yaw last."""
    return open3d.geometry.get_rotation_matrix_from_yxz(np.array([yaw, pitch, roll]))


@functools.cache
def primitive(name: str) -> Mesh:
    """Round shapes have y for their axis."""
    factory = open3d.geometry.TriangleMesh
    mesh = {
        "box": lambda: factory.create_box(),
        "sphere": lambda: factory.create_sphere(resolution=_SEGMENTS),
        "cylinder": lambda: factory.create_cylinder(resolution=4 * _SEGMENTS, split=1),
        "torus": lambda: factory.create_torus(1, 0.4, _SEGMENTS, _SEGMENTS // 2),
    }[name]()
    vertices = _fitted(np.array(mesh.vertices)[:, [1, 2, 0]])
    return Mesh(vertices, np.array(mesh.triangles), name in ("sphere", "torus"))


def random_shape(rng: np.random.Generator, assets: Assets, chances: dict[str, int]) -> Mesh:
    """A "scan" is one of the assets' meshes, or a blob if there are none."""
    name = rng.choice(list(chances), p=np.array([*chances.values()]) / sum(chances.values()))
    if name == "scan" and assets.meshes:
        vertices, triangles = read_mesh(assets.meshes[rng.integers(len(assets.meshes))])
        return Mesh(_fitted(vertices) * [1, -1, -1], triangles)  # files have y up
    makers = {"scan": _blob, "blob": _blob, "pebble": _pebble, "vessel": _vessel, "sheet": _sheet}
    return makers[name](rng) if name in makers else primitive(name)


def _fitted(vertices: np.ndarray) -> np.ndarray:
    low, high = vertices.min(0), vertices.max(0)
    return (2 * vertices - low - high) / (high - low).max()


def _blob(rng: np.random.Generator) -> Mesh:
    sphere = primitive("sphere")
    radius = np.full(len(sphere.vertices), 0.9)
    for frequency, depth in ((2, rng.uniform(0.02, 0.09)), (6, rng.uniform(0, 0.025))):
        waves = sphere.vertices @ rng.normal(0, frequency, (3, 6)) + rng.uniform(0, 6.3, 6)
        radius += depth * np.sin(waves).sum(1)
    return sphere._replace(vertices=sphere.vertices * radius[:, None])


def _pebble(rng: np.random.Generator) -> Mesh:
    """Between a sphere and a box with rounded edges."""
    sphere, power = primitive("sphere"), log_uniform(rng, 2, 12)
    radius = np.linalg.norm(sphere.vertices, power, axis=1, keepdims=True)
    return sphere._replace(vertices=sphere.vertices / radius)


def _vessel(rng: np.random.Generator) -> Mesh:
    """A cup, bowl or vase, open at the top."""
    height, angle = np.mgrid[-1:1:24j, 0 : 2 * np.pi : 48j]
    waist = rng.uniform(0, 0.25) * np.sin(rng.uniform(1, 5) * height + rng.uniform(0, 6.3))
    radius = (0.7 - rng.uniform(-0.1, 0.3) * height + waist) * (height < 1)
    return patch(np.stack([radius * np.cos(angle), height, radius * np.sin(angle)], -1))


def _sheet(rng: np.random.Generator) -> Mesh:
    """Crumpled paper or draped cloth, facing along z."""
    if rng.random() < 0.5:
        corners = rng.uniform(-1, 1, (round(log_uniform(rng, 20, 150)), 2))
        heights = rng.normal(0, rng.uniform(0.2, 0.7) / np.sqrt(len(corners)), len(corners))
        heights += rng.uniform(-0.1, 0.4) * np.square(corners).sum(1)
        return Mesh(np.c_[corners, heights], scipy.spatial.Delaunay(corners).simplices, False)
    plane = np.mgrid[-1:1:48j, -1:1:48j].transpose(1, 2, 0)
    frequency = log_uniform(rng, 1.5, 6)
    waves = np.sin(plane @ rng.normal(0, frequency, (2, 6)) + rng.uniform(0, 6.3, 6))
    folds = np.hypot(waves[..., :3].sum(-1), 0.1) + waves[..., 3:].sum(-1)
    return patch(np.dstack([plane, rng.uniform(0.05, 0.25) / frequency * folds]))


def patch(grid: np.ndarray) -> Mesh:
    number = np.arange(grid.size // 3).reshape(grid.shape[:2])
    quads = np.dstack([number[:-1, :-1], number[:-1, 1:], number[1:, 1:], number[1:, :-1]])
    return Mesh(grid.reshape(-1, 3), quads[..., [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
