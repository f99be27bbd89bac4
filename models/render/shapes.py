"""Random meshes that fill the cube [-1, 1]^3."""

import functools
from typing import NamedTuple

import numpy as np
import open3d


class Mesh(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray

    def placed(self, half_size: np.ndarray, rotation: np.ndarray, center: np.ndarray) -> "Mesh":
        return Mesh((self.vertices * half_size) @ rotation.T + center, self.triangles)


@functools.cache
def primitive(name: str, detail: int = 32) -> Mesh:
    """Round shapes have `detail` segments in a half turn, and y for their axis."""
    factory = open3d.geometry.TriangleMesh
    mesh = {
        "box": lambda: factory.create_box(),
        "sphere": lambda: factory.create_sphere(resolution=detail),
        "cylinder": lambda: factory.create_cylinder(resolution=2 * detail, split=1),
        "cone": lambda: factory.create_cone(resolution=2 * detail),
        "torus": lambda: factory.create_torus(1, 0.4, 2 * detail, detail),
    }[name]()
    vertices = np.array(mesh.vertices)[:, [1, 2, 0]]
    low, high = vertices.min(0), vertices.max(0)
    return Mesh((2 * vertices - low - high) / (high - low), np.array(mesh.triangles))


def random_shape(rng: np.random.Generator, detail: int) -> Mesh:
    name = rng.choice(
        ["box", "sphere", "blob", "cylinder", "cone", "torus"],
        p=[0.35, 0.1, 0.25, 0.17, 0.05, 0.08],
    )
    if name != "blob":
        mesh = primitive(name, detail)
        return Mesh(mesh.vertices * [1, 0.35 if name == "torus" else 1, 1], mesh.triangles)
    sphere = primitive("sphere", detail)
    waves = np.sin(sphere.vertices @ rng.normal(0, 2.2, (3, 6)) + rng.uniform(0, 6.3, 6))
    return Mesh(sphere.vertices * (0.9 + 0.08 * waves.sum(1, keepdims=True)), sphere.triangles)


def rotation(pitch: float, yaw: float, roll: float) -> np.ndarray:
    """About x, y and z; the roll comes first and the yaw last."""
    return open3d.geometry.get_rotation_matrix_from_yxz(np.array([yaw, pitch, roll]))
