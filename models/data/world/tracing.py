"""From a seed to views: the slow half, whose results are meant to be cached."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pointops import InputError
from pointops.models.data.darkroom import views as stored
from pointops.models.data.darkroom.colors import ALBEDO_RANGE
from pointops.models.data.darkroom.views import View
from pointops.models.data.world.cameras import Pinhole, choose_cameras
from pointops.models.data.world.lights import Sky
from pointops.models.data.world.sampling import inner, normalized
from pointops.models.data.world.scenery import closeups, outdoors, rooms
from pointops.models.data.world.scenery.library import open_library
from pointops.models.data.world.scenery.parts import Place
from pointops.models.data.world.transport.bounces import Bounces
from pointops.models.data.world.transport.denoising import denoised
from pointops.models.data.world.transport.geometry import Geometry, Hits
from pointops.models.data.world.transport.shading import SAMPLES, Seen, shade
from pointops.models.data.world.transport.surfaces import Surfaces, describe

_BUILDERS = {
    "room": rooms.room,
    "table": rooms.table_top,
    "street": outdoors.street,
    "yard": outdoors.yard,
    "object": closeups.lone_object,
    "surface": closeups.surface,
}
KINDS = {"room": 0.4, "table": 0.12, "street": 0.05, "yard": 0.09, "object": 0.2, "surface": 0.14}

_IN_PIXEL = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]]) / 8  # a rotated grid of SAMPLES places
_BATCH = 16384  # points that are shaded together, so that their arrays stay in the CPU's cache
_BOUNCE_SEEDS = 2  # rays that look for cells, for each pixel of one view
_PALETTE = 256
_FAINTEST = 1e-4  # the mean shading that is assumed of a light which reaches nothing in view
_BRIGHTEST = 6e4  # that float16 holds
_Y_DOWN = np.diag([1.0, -1, -1, 1])


class _Sight(NamedTuple):
    """What the rays of one camera meet. They are numbered by sample, row and column."""

    camera: Pinhole
    directions: np.ndarray
    hits: Hits
    surfaces: Surfaces


class _Finishes(NamedTuple):
    """The material of each part, as arrays."""

    reflectance: np.ndarray
    roughness: np.ndarray
    is_metal: np.ndarray
    emission: np.ndarray
    switch: np.ndarray


def trace(
    seed: int,
    height: int = 192,
    width: int = 256,
    *,
    kind: str | None = None,
    views: int = 1,
    nearby: bool = False,
    assets: Path | None = None,
) -> list[View]:
    """Views of one scene, whose `kind` is drawn with the chances of `KINDS` unless it is given.

    Further views are a small move from the first if `nearby`, and else look at other parts of the
    scene. The scene and its first camera do not depend on the number of views.
    """
    if kind is not None and kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    if min(height, width) < 8 or views < 1:
        raise InputError("a scene needs at least one view, of at least 8x8 pixels")
    rng = np.random.default_rng(seed)
    drawn = _draw_kind(rng)
    scene = _BUILDERS[kind or drawn](rng, open_library(assets))
    return trace_scene(scene, height, width, views, nearby, rng)


def kind_of(seed: int) -> str:
    return _draw_kind(np.random.default_rng(seed))


def _draw_kind(rng: np.random.Generator) -> str:
    return str(rng.choice(list(KINDS), p=list(KINDS.values())))


def trace_scene(
    scene: Place, height: int, width: int, views: int, nearby: bool, rng: np.random.Generator
) -> list[View]:
    scene = scene._replace(parts=sorted(scene.parts, key=lambda part: part.is_hidden))
    shown = [part for part in scene.parts if not part.is_hidden]
    geometry = Geometry(scene.parts)
    visible = geometry if len(shown) == len(scene.parts) else Geometry(shown)
    cameras = choose_cameras(scene, visible, height, width, views, nearby, rng)
    sights = [_look(scene, visible, camera) for camera in cameras]

    points = np.hstack([sight.hits.points for sight in sights])
    normals = np.hstack([sight.hits.normals for sight in sights])
    seeds = rng.integers(points.shape[1], size=_BOUNCE_SEEDS * height * width)
    seeds.sort()
    bounces = Bounces(scene, geometry, points.take(seeds, 1), normals.take(seeds, 1), rng)
    materials = [part.material for part in scene.parts]
    finishes = _Finishes(
        *(np.array([getattr(one, name) for one in materials]) for name in _Finishes._fields)
    )
    pictures = [_expose(scene, geometry, bounces, finishes, sight, rng) for sight in sights]

    counted = np.hstack([shading[:, albedo.any(-1)] for albedo, _, shading, _ in pictures])
    strengths = np.maximum(counted.mean((1, 2), np.float64), _FAINTEST)
    scale = strengths[:, None, None, None].astype(np.float32)
    palette_rows, palette, coverage = _palette(scene, sights, bounces.part_shares)
    places = np.array([light.place() for light in scene.lights]) @ _Y_DOWN
    traced = []
    for sight, (albedo, mask, shading, glow) in zip(sights, pictures, strict=True):
        camera = sight.camera
        in_camera = camera.pose[:3, :3].T @ _samples(sight, sight.surfaces.normals)[:, 0].reshape(
            3, -1
        )
        view = View(
            depth=camera.depth(visible),
            intrinsics=camera.intrinsics,
            pose=_Y_DOWN @ camera.pose,
            normals=stored.encode_normals(np.ascontiguousarray(in_camera.T).reshape(albedo.shape)),
            mask=mask,
            albedo=albedo,
            materials=_samples(sight, palette_rows[sight.hits.parts]),
            shading=np.minimum(shading / scale, _BRIGHTEST).astype(np.float16),
            glow=stored.encode_glow(glow / scale),
            palette=palette,
            coverage=coverage,
            sources=np.array([light.source() for light in scene.lights]),
            strengths=strengths,
            places=places,
        )
        traced.append(view)
    return traced


def _look(scene: Place, geometry: Geometry, camera: Pinhole) -> _Sight:
    origins, directions = camera.rays(_IN_PIXEL)
    directions = normalized(directions)
    hits = geometry.cast(origins, directions)
    slant = np.abs(inner(hits.normals, directions.take(hits.rays, 1)))
    footprints = 0.5 * hits.distances / float(camera.intrinsics[0, 0]) / np.sqrt(slant + 0.02)
    return _Sight(camera, directions, hits, describe(scene.parts, hits, footprints))


def _samples(sight: _Sight, values: np.ndarray) -> np.ndarray:
    """(..., SAMPLES, H, W) from a value for each hit, with zeros where rays met nothing."""
    rays = sight.directions.shape[1]
    if len(sight.hits.rays) < rays:
        rows = np.full(rays, -1)
        rows[sight.hits.rays] = np.arange(len(sight.hits.rays))
        zeros = np.zeros((*values.shape[:-1], 1), values.dtype)
        values = np.concatenate([values, zeros], -1).take(rows, -1)
    return values.reshape(*values.shape[:-1], SAMPLES, *sight.camera.size)


def _pixels(samples: np.ndarray) -> np.ndarray:
    """(..., H, W, 3) from (..., 3, SAMPLES, H, W)."""
    return np.ascontiguousarray(np.moveaxis(samples.mean(-3), -3, -1))


def _expose(
    scene: Place,
    geometry: Geometry,
    bounces: Bounces,
    finishes: _Finishes,
    sight: _Sight,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Stored albedo, the mask, and each light's shading and glow."""
    hits, (colors, _, bumped) = sight.hits, sight.surfaces
    pixel_count = sight.directions.shape[1] // SAMPLES
    sample, pixel = np.divmod(hits.rays, pixel_count)
    is_metal, emission = finishes.is_metal[hits.parts], finishes.emission[hits.parts]
    seen = Seen(
        hits.points,
        bumped,
        -sight.directions.take(hits.rays, 1),
        np.where(is_metal, colors, finishes.reflectance[hits.parts].astype(np.float32)),
        finishes.roughness[hits.parts].astype(np.float32),
        rng.random((3, pixel_count), np.float32).take(pixel, 1),
        sample,
    )
    batches = np.array_split(np.arange(len(pixel)), len(pixel) // _BATCH + 1)
    lit = [shade(geometry, scene.lights, bounces, seen.rows(rows)) for rows in batches]
    shading, gloss = (np.concatenate(values, -1) for values in zip(*lit, strict=True))

    # Shading is averaged with albedo for its weight, so that the pixels' product is the mean one.
    colors = np.where(is_metal, np.float32(ALBEDO_RANGE[0]), colors)
    covered = _samples(sight, np.ones(len(pixel), np.float32)).mean(0)[..., None]
    albedo = _pixels(_samples(sight, colors))
    shading = _pixels(_samples(sight, shading * colors)) / np.maximum(albedo, 1e-6)
    normals = _pixels(_samples(sight, bumped))
    shading = denoised(shading, normals, is_label=True)
    glow = denoised(_pixels(_samples(sight, gloss)), normals, is_label=False)
    for number, light in enumerate(scene.lights):
        shining = emission * (finishes.switch[hits.parts] == number)
        glow[number] += _pixels(_samples(sight, (colors * shining).astype(np.float32)))
        if isinstance(light, Sky):
            glow[number] += _backdrop(light, sight) * (1 - covered)
    mask = _samples(sight, ~is_metal & (emission == 0)).min(0)
    return stored.encode_albedo(albedo), mask, shading, glow


def _backdrop(sky: Sky, sight: _Sight) -> np.ndarray:
    """Blurred enough to hide the pixels of its map."""
    samples = sky.seen_along(sight.directions).reshape(3, SAMPLES, *sight.camera.size)
    map_pixel = sight.camera.intrinsics[0, 0] * np.pi / len(sky.radiance)
    return cv2.GaussianBlur(_pixels(samples), (0, 0), map_pixel / 2)


def _palette(
    scene: Place, sights: list[_Sight], part_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each part's row, and the rows' colours and shares of the bounces.

    Row 0 is for the sky, and for the least seen materials if there are too many.
    """
    materials = list(dict.fromkeys(part.material for part in scene.parts))
    numbers = {material: number for number, material in enumerate(materials)}
    of_part = np.array([numbers[part.material] for part in scene.parts])
    seen = np.concatenate([of_part[sight.hits.parts] for sight in sights])
    most_seen = np.argsort(-np.bincount(seen), kind="stable")[: _PALETTE - 1]
    rows = np.zeros(len(materials), np.uint8)
    rows[most_seen] = 1 + np.arange(len(most_seen))
    palette = np.full((_PALETTE, 3), 0.3, np.float32)
    palette[rows[most_seen]] = [materials[number].color for number in most_seen]
    coverage = np.bincount(rows[of_part], part_shares, _PALETTE).astype(np.float32)
    return rows[of_part], palette.clip(*ALBEDO_RANGE), coverage
