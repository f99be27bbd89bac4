"""The diffuse and the glossy light at the points that a camera sees, for each light.

Gloss is a GGX lobe. Suns and lamps reach it along the shadow rays of the diffuse light, and the
sky and other surfaces along a mirrored ray.
"""

from typing import NamedTuple

import numpy as np

from pointops.models.data.world.lights import Light, Sky
from pointops.models.data.world.sampling import (
    around,
    diffuse,
    inner,
    normalized,
    spread_out,
)
from pointops.models.data.world.transport.bounces import Bounces, unblocked
from pointops.models.data.world.transport.geometry import Geometry

SAMPLES = 4  # camera rays in a pixel
_SHADOW_RAYS, _SKY_RAYS, _BOUNCE_RAYS = 2, 3, 5  # for each of those
_SHARPEST_HIGHLIGHT = 0.04  # so few rays would miss a narrower one
_GRAZING = 0.05


class Seen(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    to_camera: np.ndarray
    reflectance: np.ndarray  # (3, N), of the gloss, head on
    roughness: np.ndarray
    shifts: np.ndarray  # (3, N) random numbers, which the samples of a pixel share
    sample: np.ndarray  # which of them each point is

    def rows(self, rows: np.ndarray) -> "Seen":
        return Seen(*(values.take(rows, -1) for values in self))

    def uniform(self, rays: int) -> list[np.ndarray]:
        """Random numbers for that many rays, which are even over a pixel."""
        count = rays * SAMPLES
        return [spread_out(self.shifts, self.sample * rays + ray, count) for ray in range(rays)]


def shade(
    geometry: Geometry, lights: list[Light], bounces: Bounces, seen: Seen
) -> tuple[np.ndarray, np.ndarray]:
    """(L, 3, N) diffuse shading, and the radiance of the gloss."""
    count = len(seen.sample)
    bounced = sum(
        bounces.radiance(geometry.cast(seen.points, diffuse(seen.normals, uniform)), count)
        for uniform in seen.uniform(_BOUNCE_RAYS)
    )
    shading = np.ascontiguousarray(np.transpose(bounced, (1, 2, 0))) / _BOUNCE_RAYS

    glossy_rows = np.flatnonzero(seen.reflectance[0])
    glossy = seen.rows(glossy_rows)
    gloss = _mirrored(geometry, lights, bounces, glossy)
    for number, light in enumerate(lights):
        rays = _SKY_RAYS if isinstance(light, Sky) else _SHADOW_RAYS
        for uniform in seen.uniform(rays):
            directions, _, direct = unblocked(geometry, light, seen.points, seen.normals, uniform)
            shading[number] += direct / rays
            if not isinstance(light, Sky):
                highlight = _highlight(glossy, directions.take(glossy_rows, 1))
                gloss[number] += highlight * (direct.take(glossy_rows) / rays)
    all_gloss = np.zeros_like(shading)
    all_gloss[..., glossy_rows] = gloss
    return shading, all_gloss


def _mirrored(geometry: Geometry, lights: list[Light], bounces: Bounces, seen: Seen) -> np.ndarray:
    share, turn, _ = seen.uniform(1)[0]
    to_half = np.sqrt((1 - share) / (1 - share + seen.roughness**2 * share))
    half = around(seen.normals, to_half, turn)
    half_to_camera = np.maximum(inner(half, seen.to_camera), 0)
    directions = 2 * half_to_camera * half - seen.to_camera
    hits = geometry.cast(seen.points, directions)
    radiance = np.ascontiguousarray(bounces.radiance(hits, len(share)).transpose(1, 2, 0))
    is_missed = np.ones(len(share), bool)
    is_missed[hits.rays] = False
    for plane, light in zip(radiance, lights, strict=True):
        if isinstance(light, Sky):
            plane += light.seen_along(directions) * is_missed
    to_light = np.maximum(inner(seen.normals, directions), 0)
    weight = 4 * _visibility(seen, to_light) * to_light * half_to_camera / (to_half + 1e-4)
    return radiance * (np.minimum(weight, 2) * _fresnel(seen, half_to_camera))


def _highlight(seen: Seen, directions: np.ndarray) -> np.ndarray:
    """The gloss for a shading of 1 from these directions: pi times the BRDF."""
    half = normalized(directions + seen.to_camera)
    width = np.maximum(seen.roughness, _SHARPEST_HIGHLIGHT) ** 2
    facets = width / (inner(half, seen.normals) ** 2 * (width - 1) + 1) ** 2
    to_light = np.maximum(inner(seen.normals, directions), 0)
    return facets * _visibility(seen, to_light) * _fresnel(seen, inner(half, seen.to_camera))


def _visibility(seen: Seen, to_light: np.ndarray) -> np.ndarray:
    """Smith's masking over four times both cosines, in Hammon's approximation."""
    to_camera = np.maximum(inner(seen.normals, seen.to_camera), _GRAZING)
    smooth, rough = 2 * to_light * to_camera, to_light + to_camera
    return 0.5 / (smooth + seen.roughness * (rough - smooth))


def _fresnel(seen: Seen, cosines: np.ndarray) -> np.ndarray:
    """Schlick's, except that a dull surface stays dull at its rim."""
    at_rim = np.minimum(25 * seen.reflectance, 1)
    away = 1 - cosines
    return seen.reflectance + (at_rim - seen.reflectance) * (np.square(away * away) * away)
