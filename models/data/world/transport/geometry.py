"""Rays against a scene's triangles, through Open3D's Embree."""

from typing import NamedTuple

import numpy as np
import open3d

from pointops.models.data.world.sampling import inner
from pointops.models.data.world.scenery.parts import Part

_LIFT = np.float32(1e-3)  # off a surface, so that rays which leave it do not meet it again


class Hits(NamedTuple):
    """Of the rays that met something."""

    rays: np.ndarray  # their numbers
    distances: np.ndarray  # in lengths of their directions
    points: np.ndarray  # lifted off the surface
    normals: np.ndarray  # of the triangles, on the side that was met
    parts: np.ndarray
    triangles: np.ndarray  # counted within the part
    weights: np.ndarray  # (N, 2), of the second and third corners


class Geometry:
    def __init__(self, parts: list[Part]) -> None:
        meshes = [part.mesh for part in parts]
        counts = [len(mesh.triangles) for mesh in meshes]
        first_vertices = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
        triangles = np.concatenate([mesh.triangles for mesh in meshes])
        triangles = triangles + np.repeat(first_vertices, counts)[:, None]
        vertices = np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32)
        self._first_triangles = np.cumsum([0, *counts[:-1]])
        self._parts = np.repeat(np.arange(len(parts)), counts)
        self._caster = open3d.t.geometry.RaycastingScene(nthreads=1)
        self._caster.add_triangles(vertices, triangles.astype(np.uint32))

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        found = self._caster.cast_rays(_rays(origins, directions), nthreads=1)
        distances = found["t_hit"].numpy()
        rays = np.flatnonzero(np.isfinite(distances))
        distances, origins, directions = (
            values.take(rays, -1) for values in (distances, origins, directions)
        )
        normals = np.ascontiguousarray(found["primitive_normals"].numpy().take(rays, 0).T)
        normals *= np.copysign(np.float32(1), -inner(normals, directions))
        points = origins + distances * directions + _LIFT * normals
        triangles = found["primitive_ids"].numpy().take(rays)
        parts = self._parts.take(triangles)
        triangles = triangles - self._first_triangles.take(parts)
        weights = found["primitive_uvs"].numpy().take(rays, 0)
        return Hits(rays, distances, points, normals, parts, triangles, weights)

    def is_open(self, origins: np.ndarray, spans: np.ndarray) -> np.ndarray:
        return ~self._caster.test_occlusions(_rays(origins, spans), tfar=1, nthreads=1).numpy()


def _rays(origins: np.ndarray, directions: np.ndarray) -> open3d.core.Tensor:
    return open3d.core.Tensor.from_numpy(np.stack([*origins, *directions], 1, dtype=np.float32))
