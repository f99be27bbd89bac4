"""Light after many bounces, solved once for all lights and views on a coarse grid.

A cell is a box of space and one of six ways to face. Cells are found by following rays from what
the cameras see. Each gets direct light at a few probes, and rays that tell which cells light it.
A pixel then needs only one bounce of its own: the cell that its ray meets knows the rest.
"""

import numpy as np
import scipy.sparse

from pointops.models.data.world.lights import Incoming, Light
from pointops.models.data.world.sampling import column, diffuse, spread_out
from pointops.models.data.world.scenery.parts import Place
from pointops.models.data.world.transport.geometry import Geometry, Hits

_SIDE = 96  # cells along an axis
_GROWTH = 10  # cells from the focus, beyond which they grow in proportion to their distance
_GENERATIONS = 3  # of cells that find further cells
_PROBES, _BOUNCE_RAYS, _SHADOW_RAYS = 4, 3, 2  # rays are for each probe
_BOUNCES = 16


def unblocked(
    geometry: Geometry, light: Light, points: np.ndarray, normals: np.ndarray, uniform: np.ndarray
) -> Incoming:
    """One sample of a light, with its shadow."""
    incoming = light.sample(points, normals, uniform)
    # A ray that carries nothing is cut short, which is cheaper than leaving it out.
    is_lit = np.atleast_2d(incoming.shading)[0] > 0
    spans = incoming.directions * (incoming.distances * is_lit + np.float32(1e-6))
    return incoming._replace(shading=incoming.shading * geometry.is_open(points, spans))


class Bounces:
    def __init__(
        self,
        scene: Place,
        geometry: Geometry,
        points: np.ndarray,
        normals: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """`points` and `normals` are a sample of what the cameras see."""
        self._scene, self._geometry, self._rng = scene, geometry, rng
        self._colors = np.array([part.material.color for part in scene.parts], np.float32)
        self._cells = np.zeros(6 * _SIDE**3, np.int32)  # 0 stands for all that were not found
        self._count = 1

        hits = self._scatter(points, normals, 1)
        self.part_shares = np.bincount(hits.parts, minlength=len(scene.parts)) / points.shape[1]
        direct = [np.zeros((1, len(scene.lights), 3), np.float32)]
        receivers, senders, colors = [], [], []
        for _ in range(_GENERATIONS):
            first = self._count
            points, normals = self._probe_new_cells(hits)
            direct.append(self._direct(points, normals))
            hits = self._scatter(points, normals, _BOUNCE_RAYS)
            receivers.append(first + hits.rays // (_PROBES * _BOUNCE_RAYS))
            senders.append(self._keys(hits))
            colors.append(self._colors[hits.parts] / (_PROBES * _BOUNCE_RAYS))
        links = np.concatenate(receivers), self._cells[np.concatenate(senders)]
        self._shading = _solve(np.concatenate(direct), links, np.concatenate(colors))

    def radiance(self, hits: Hits, rays: int) -> np.ndarray:
        """(rays, L, 3): the diffuse light that comes back along each ray, which is 0 for a miss."""
        cells, colors = np.zeros(rays, np.intp), np.zeros((rays, 1, 3), np.float32)
        cells[hits.rays] = self._cells.take(self._keys(hits))
        colors[hits.rays, 0] = self._colors.take(hits.parts, 0)
        return self._shading.take(cells, 0) * np.tile(colors, (1, len(self._scene.lights), 1))

    def _keys(self, hits: Hits) -> np.ndarray:
        offsets = (hits.points - column(self._scene.focus)) / float(_GROWTH * self._scene.cell)
        x, y, z = (np.arcsinh(offsets) * _GROWTH + _SIDE / 2).clip(0, _SIDE - 1).astype(np.int32)
        toward_x, toward_y, toward_z = np.abs(hits.normals)
        is_y = toward_y > np.maximum(toward_x, toward_z)
        is_z = ~is_y & (toward_z > toward_x)
        forward = np.where(is_y, hits.normals[1], np.where(is_z, hits.normals[2], hits.normals[0]))
        return ((x * _SIDE + y) * _SIDE + z) * 6 + 2 * is_y + 4 * is_z + (forward > 0)

    def _probe_new_cells(self, hits: Hits) -> tuple[np.ndarray, np.ndarray]:
        keys = self._keys(hits)
        rows = np.flatnonzero(self._cells[keys] == 0)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        new, starts, counts = np.unique(keys[rows], return_index=True, return_counts=True)
        self._cells[new] = self._count + np.arange(len(new))
        self._count += len(new)
        shares = (np.arange(_PROBES) + self._rng.random((len(new), _PROBES))) / _PROBES
        probes = rows[starts[:, None] + (shares * counts[:, None]).astype(int)].ravel()
        return hits.points.take(probes, 1), hits.normals.take(probes, 1)

    def _repeated(
        self, points: np.ndarray, normals: np.ndarray, rays: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point and normal `rays` times, with random numbers that are even among those."""
        shifts = self._rng.random(points.shape, np.float32).repeat(rays, 1)
        uniform = spread_out(shifts, np.tile(np.arange(rays), points.shape[1]), rays)
        return points.repeat(rays, 1), normals.repeat(rays, 1), uniform

    def _scatter(self, points: np.ndarray, normals: np.ndarray, rays: int) -> Hits:
        points, normals, uniform = self._repeated(points, normals, rays)
        return self._geometry.cast(points, diffuse(normals, uniform))

    def _direct(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """(cells, L, 3), from the cells' probes."""
        samples = self._repeated(points, normals, _SHADOW_RAYS)
        shading = np.empty((len(self._scene.lights), *samples[0].shape), np.float32)
        for plane, light in zip(shading, self._scene.lights, strict=True):
            plane[:] = unblocked(self._geometry, light, *samples).shading
        by_cell = shading.reshape(len(shading), 3, -1, _PROBES * _SHADOW_RAYS)
        return by_cell.mean(-1).transpose(2, 0, 1)


def _solve(
    direct: np.ndarray, links: tuple[np.ndarray, np.ndarray], colors: np.ndarray
) -> np.ndarray:
    """The shading of each cell. Cells that were not found get the median."""
    shading = np.empty_like(direct)
    for channel in range(3):
        transfer = scipy.sparse.csr_array((colors[:, channel], links), (len(direct),) * 2)
        total = first = np.ascontiguousarray(direct[..., channel])
        for _ in range(_BOUNCES):
            total = first + transfer @ total
            total[0] = np.median(total[:: len(total) // 500 + 1], 0)
        shading[..., channel] = total
    return shading
