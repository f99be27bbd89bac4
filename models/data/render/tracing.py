"""From a seed to a labelled frame."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom import sensor
from pointops.models.data.darkroom.numbers import dot, unit
from pointops.models.data.render.assets import find_assets
from pointops.models.data.render.scenes import Scene, random_object, random_room
from pointops.models.data.render.shading import Tracer, Visible, shade


class Render(NamedTuple):
    """(H, W, ...) arrays in the camera's frame. Colours are linear."""

    image: np.ndarray  # albedo x shading, with a camera's noise
    depth: np.ndarray  # exact, or as a device would measure it; 0 is a hole
    intrinsics: np.ndarray
    mask: np.ndarray
    albedo: np.ndarray
    shading: np.ndarray
    light: np.ndarray  # unit, toward the strongest lamp
    normals: np.ndarray


def render(
    seed: int,
    height: int = 96,
    width: int = 128,
    *,
    rays: int = 4,
    rooms: float = 0.5,
    sensors: float = 0.7,
    assets: Path | None = None,
) -> Render:
    """A room with chance `rooms`, else an object; measured depth with chance `sensors`.

    The scene depends only on the seed, those chances and the folder of `assets`. `rays` is per
    pixel, for each lamp and for the surroundings.
    """
    rng = np.random.default_rng(seed)
    is_room, is_measured = rng.random() < rooms, rng.random() < sensors
    scene = (random_room if is_room else random_object)(rng, find_assets(assets))
    frame = trace(scene, height, width, rays, rng)
    if is_measured:
        device = sensor.stereo if is_room or rng.random() < 0.2 else sensor.scan
        frame = frame._replace(depth=device(frame.depth, rng))
    shading = frame.shading * sensor.vignette(height, width, rng) if is_room else frame.shading
    return frame._replace(image=sensor.photograph(frame.albedo * shading, rng), shading=shading)


def trace(scene: Scene, height: int, width: int, rays: int, rng: np.random.Generator) -> Render:
    """The scene as a perfect camera sees it."""
    focal = scene.focal_length * min(height, 0.75 * width)
    cx, cy = (width - 1) / 2, (height - 1) / 2
    v, u = np.mgrid[:height, :width]
    directions = np.dstack([(u - cx) / focal, (v - cy) / focal, np.ones(u.shape)])
    tracer = Tracer(scene)
    seen, depth = _look(tracer, scene, directions @ scene.camera_rotation.T)

    albedo, bumped = np.empty_like(seen.positions), np.empty_like(seen.positions)
    for index in np.unique(seen.surface):
        rows, surface = seen.surface == index, scene.surfaces[index]
        albedo[rows] = surface.albedo(seen.positions[rows], seen.normals[rows]).clip(0.01, 1)
        bumped[rows] = surface.relief(seen.positions[rows], seen.normals[rows])
    shading = shade(tracer, scene, seen, bumped, albedo, rays, rng)
    light = unit(scene.lamps[0].position - seen.positions)
    return Render(
        seen.image(albedo * shading),
        seen.image(depth),
        np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]),
        seen.mask,
        seen.image(albedo),
        seen.image(shading),
        seen.image(light @ scene.camera_rotation),
        seen.image(seen.normals @ scene.camera_rotation),
    )


def _look(tracer: Tracer, scene: Scene, directions: np.ndarray) -> tuple[Visible, np.ndarray]:
    hits = tracer.cast(scene.camera_position, directions)
    mask = np.isfinite(hits["t_hit"])
    hits, directions = {name: value[mask] for name, value in hits.items()}, directions[mask]
    normals, surface = hits["primitive_normals"], hits["geometry_ids"]
    sides = -np.sign(dot(normals, directions))[:, None].astype(np.float32)
    for index in np.unique(surface):
        rows, mesh = surface == index, scene.surfaces[index].mesh
        if mesh.smooth:
            corners = mesh.vertex_normals()[mesh.triangles[hits["primitive_ids"][rows]]]
            weights = np.c_[1 - hits["primitive_uvs"][rows].sum(1), hits["primitive_uvs"][rows]]
            normals[rows] = unit(np.einsum("nc,nci->ni", weights, corners) + 1e-6 * normals[rows])
    positions = (scene.camera_position + hits["t_hit"][:, None] * directions).astype(np.float32)
    return Visible(mask, positions, normals * sides, surface), hits["t_hit"]
