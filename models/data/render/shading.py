"""The light that reaches each visible point: lamps, the environment and one bounce.

Highlights count as shading, so the image is albedo x shading.
"""

from typing import NamedTuple

import numpy as np
import open3d
import torch

import pointops
from pointops.models.data.darkroom.numbers import dot, unit
from pointops.models.data.render.lights import irradiance, unshadowed
from pointops.models.data.render.scenes import Scene

_LIFT = 8e-3  # off a surface, so that a smooth mesh's facets do not shadow each other
_REACH = 0.7  # a surface farther away than this does not block the environment
_BOUNCE_LIT = 0.7  # the share of other surfaces taken to be out of shadow


class Visible(NamedTuple):
    """A row for each pixel of the (H, W) mask, in the world's frame."""

    mask: np.ndarray
    positions: np.ndarray
    normals: np.ndarray
    surface: np.ndarray

    def image(self, rows: np.ndarray, outside: float = 0) -> np.ndarray:
        pixels = np.full((*self.mask.shape, *rows.shape[1:]), outside, np.float32)
        pixels[self.mask] = rows
        return pixels


class Tracer:
    def __init__(self, scene: Scene) -> None:
        self._caster = open3d.t.geometry.RaycastingScene(nthreads=1)
        for mesh, *_ in scene.surfaces:
            self._caster.add_triangles(
                mesh.vertices.astype(np.float32), mesh.triangles.astype(np.uint32)
            )

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        hits = self._caster.cast_rays(_rays(origins, directions), nthreads=1)
        return {name: value.numpy() for name, value in hits.items()}

    def reaches(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        rays = _rays(origins, ends - origins)
        return ~self._caster.test_occlusions(rays, tfar=1, nthreads=1).numpy()


def shade(
    tracer: Tracer,
    scene: Scene,
    seen: Visible,
    bumped: np.ndarray,
    albedo: np.ndarray,
    rays: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`bumped` are the normals with relief. `rays` go to each lamp, and to the surroundings."""
    origins = seen.positions + _LIFT * seen.normals
    scatter = unit(rng.standard_normal((rays, *origins.shape), np.float32))
    distances = [
        float(np.median(np.linalg.norm(lamp.position - origins, axis=1))) for lamp in scene.lamps
    ]
    lit = [
        tracer.reaches(origins, lamp.position + lamp.radius * scatter).mean(0)
        for lamp in scene.lamps
    ]

    directions = unit(seen.normals + scatter)
    hits = tracer.cast(origins, directions)
    hit = np.isfinite(hits["t_hit"])
    ends = (origins + hits["t_hit"].clip(max=99)[..., None] * directions)[hit]
    facing = hits["primitive_normals"][hit]
    facing *= -np.sign(dot(facing, directions[hit]))[:, None]
    colors = np.full((len(scene.surfaces), 3), 0.4, np.float32)
    for index in np.unique(seen.surface):
        colors[index] = albedo[seen.surface == index].mean(0)
    bounced = np.zeros_like(directions)
    bounced[hit] = colors[hits["geometry_ids"][hit]] * sum(
        unshadowed(lamp, ends, facing, distance).clip(max=1.5)[:, None] * lamp.color
        for lamp, distance in zip(scene.lamps, distances, strict=True)
    )
    openness = (hits["t_hit"] / _REACH).clip(0.15, 1).mean(0)

    shares = _denoised(np.stack(lit, 1), seen, [1]).T
    indirect = _denoised(np.c_[openness, bounced.mean(0)], seen, [1, 2, 4, 2, 1])
    shading = irradiance(scene.environment, bumped) * indirect[:, :1]
    shading += _BOUNCE_LIT * rng.uniform(0.3, 1) * indirect[:, 1:]
    gloss = np.array([surface.gloss for surface in scene.surfaces])[seen.surface]
    to_camera = unit(scene.camera_position - seen.positions)
    for lamp, distance, share in zip(scene.lamps, distances, shares, strict=True):
        mirrored = dot(unit(unit(lamp.position - seen.positions) + to_camera), bumped).clip(0, 1)
        direct = share * unshadowed(lamp, seen.positions, bumped, distance)
        shading += (direct * (1 + gloss * mirrored ** (100 * gloss)))[:, None] * lamp.color
    return shading


def _denoised(rows: np.ndarray, seen: Visible, steps: list[int]) -> np.ndarray:
    """Sampling noise would teach a network that fine grain is shading."""
    guide = seen.image(np.c_[2.5 * seen.normals, 3 * seen.positions], np.nan)
    planes = [torch.from_numpy(x).permute(2, 0, 1) for x in (seen.image(rows), guide)]
    return pointops.guided_blur(planes[0], planes[1], steps).permute(1, 2, 0).numpy()[seen.mask]


def _rays(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.concatenate(np.broadcast_arrays(origins, directions), -1, dtype=np.float32)
