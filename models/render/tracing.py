"""Shading by ray casting: one soft light, plus ambient light that nearby surfaces block.

Highlights count as shading, so the image is always albedo x shading.
"""

from typing import NamedTuple

import numpy as np
import open3d

from pointops.models.render.scenes import Scene, random_object, random_room
from pointops.models.render.sensor import measure


class Render(NamedTuple):
    """(H, W, ...) arrays in the camera's frame. The linear image is albedo x shading."""

    albedo: np.ndarray
    shading: np.ndarray
    light: np.ndarray  # unit, toward the light
    normals: np.ndarray
    depth: np.ndarray  # exact, or as a sensor would measure it; 0 is a hole
    mask: np.ndarray
    intrinsics: np.ndarray


def render(
    seed: int,
    height: int = 96,
    width: int = 128,
    *,
    rays: int = 6,
    rooms: float = 0.7,
    sensors: float = 0.6,
) -> Render:
    """A room with chance `rooms`, else an object; sensor depth with chance `sensors`.

    The scene depends only on the seed and those chances. `rays` is per pixel, for each of the light
    and the ambient term.
    """
    rng = np.random.default_rng(seed)
    is_room, has_sensor = rng.random() < rooms, rng.random() < sensors
    scene = (random_room if is_room else random_object)(rng, max(width // 6, 24))
    ambient, falloff = rng.uniform(0.15, 0.6 if is_room else 0.3), rng.uniform(0.5, 2)
    tint = np.exp(rng.normal(0, 0.03, 3))
    tracer = open3d.t.geometry.RaycastingScene(nthreads=1)
    for mesh, _ in scene.surfaces:
        tracer.add_triangles(mesh.vertices.astype(np.float32), mesh.triangles.astype(np.uint32))

    focal, cx, cy = scene.focal_length * width, (width - 1) / 2, (height - 1) / 2
    v, u = np.mgrid[:height, :width]
    directions = np.stack([(u - cx) / focal, (v - cy) / focal, np.ones(u.shape)], -1)
    directions = (directions @ scene.camera_rotation.T).astype(np.float32)
    hits = {
        name: value.numpy()
        for name, value in tracer.cast_rays(
            _rays(scene.camera_position, directions), nthreads=1
        ).items()
    }
    mask = np.isfinite(hits["t_hit"])
    depth, normals, surface = (
        hits[name][mask] for name in ("t_hit", "primitive_normals", "geometry_ids")
    )
    normals *= -np.sign((normals * directions[mask]).sum(1, keepdims=True))
    positions = (scene.camera_position + depth[:, None] * directions[mask]).astype(np.float32)

    albedo = np.empty_like(positions)
    for index, (_, texture) in enumerate(scene.surfaces):
        albedo[surface == index] = texture(positions[surface == index])
    to_light = scene.light_position - positions
    distance = np.linalg.norm(to_light, axis=1)
    light = to_light / distance[:, None]
    lit, open_sky = _visibility(tracer, scene, positions + 1e-3 * normals, normals, rays, rng)
    nearness = (np.median(distance) / np.hypot(distance, 0.7)) ** falloff
    direct = np.maximum((light * normals).sum(1), 0) * lit * nearness
    # Bounced light also fades away from the lamp, and falls more on what faces it.
    bounced = (0.3 + 0.7 * open_sky) * np.sqrt(nearness) * (1 + 0.3 * (light * normals).sum(1))
    shading = (1 - ambient) * direct[:, None] * tint + 0.7 * ambient * bounced[:, None]
    gloss = rng.choice([0, 0, 0, 1.0, 4.0], len(scene.surfaces))[surface]
    halfway = light - directions[mask] / np.linalg.norm(directions[mask], axis=1, keepdims=True)
    mirrored = (halfway * normals).sum(1) / np.linalg.norm(halfway, axis=1)
    shading += (gloss * direct * np.maximum(mirrored, 0) ** (100 * gloss))[:, None]

    def image(values: np.ndarray) -> np.ndarray:
        pixels = np.zeros((height, width, *values.shape[1:]), np.float32)
        pixels[mask] = values
        return pixels

    return Render(
        image(albedo.clip(0, 1)),
        image(shading),
        image(light @ scene.camera_rotation),
        image(normals @ scene.camera_rotation),
        measure(image(depth), rng) if has_sensor else image(depth),
        mask,
        np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]),
    )


def _visibility(
    tracer: open3d.t.geometry.RaycastingScene,
    scene: Scene,
    origins: np.ndarray,
    normals: np.ndarray,
    rays: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The unblocked share of the light, and of the cosine-weighted hemisphere."""
    lit, open_sky = np.zeros(len(origins)), np.zeros(len(origins))
    for _ in range(rays):
        scatter = rng.standard_normal(origins.shape, np.float32)
        scatter /= np.linalg.norm(scatter, axis=1, keepdims=True)
        to_light = scene.light_position + scene.light_radius * scatter - origins
        for total, reach in ((lit, to_light), (open_sky, (normals + scatter) * scene.size / 2)):
            total += ~tracer.test_occlusions(_rays(origins, reach), tfar=1, nthreads=1).numpy()
    return lit / rays, open_sky / rays


def _rays(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return np.concatenate(np.broadcast_arrays(origins, directions), -1, dtype=np.float32)
