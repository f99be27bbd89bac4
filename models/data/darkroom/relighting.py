"""Other lights for a traced view, which its depth and normals suffice to make."""

import cv2
import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform, unit
from pointops.models.data.darkroom.views import LightKind, View, decode_normals

_FLASHES = 0.25  # the share of views with lamps, of which one becomes a flash
_SCREENS = 0.6  # the share of views in which something new stands before a light
_BOUNCED = 0.15  # of a light's mean shading; that much comes round any screen
_SCREEN_SIDE = 96


def vary_lights(view: View, rng: np.random.Generator) -> View:
    """The view with perhaps a flash at its camera, and perhaps new shadows from one light."""
    if not view.depth.any():
        return view
    view = view._replace(
        shading=view.shading.astype(np.float32), glow=view.glow.copy(), places=view.places.copy()
    )
    points = view.positions(np.where(view.depth > 0, view.depth, view.depth.max()))
    lamps = np.flatnonzero(view.sources == LightKind.LAMP)
    if len(lamps) and rng.random() < _FLASHES:
        _make_flash(view, rng.choice(lamps), points, rng)
    direct = np.flatnonzero(view.sources != LightKind.SKY)
    if len(direct) and rng.random() < _SCREENS and not view.is_of_an_object:
        _screen(view, rng.choice(direct), points, rng)
    return view


def _make_flash(view: View, light: int, points: np.ndarray, rng: np.random.Generator) -> None:
    """So close to the camera that its shadows hide behind what casts them."""
    place = (rng.normal(0, [0.08, 0.05, 0.03]) * np.median(points[::8, ::8, 2])).astype(np.float32)
    toward = place - points
    squared = np.einsum("hwc,hwc->hw", toward, toward)
    facing = np.einsum("hwc,hwc->hw", toward, decode_normals(view.normals))
    direct = facing.clip(0) / (squared + 0.05 * squared.min() + 1e-12) ** 1.5
    direct = cv2.GaussianBlur(direct / (direct.mean() + 1e-30), (3, 3), 0.6)
    [sky] = np.flatnonzero(view.sources == LightKind.SKY)
    view.shading[light] = cv2.merge([direct] * 3) + rng.uniform(0.02, 0.25) * view.shading[sky]
    view.glow[light], view.places[light] = 0, view.pose @ [*place, 1]


def _screen(view: View, light: int, points: np.ndarray, rng: np.random.Generator) -> None:
    """Projects a pattern from the light: a soft pool, or the outline of something unseen."""
    place = np.linalg.solve(view.pose, view.places[light])
    rays = points if place[3] == 0 else points - place[:3].astype(np.float32)
    axis = unit(place[:3] if place[3] == 0 else rays[::8, ::8].mean((0, 1)) + 1e-6)
    across = unit(np.cross(axis, rng.normal(size=3)))
    seen = rays @ np.stack([across, np.cross(axis, across)], 1).astype(np.float32)
    if place[3]:
        seen /= np.sqrt(np.einsum("hwc,hwc->hw", rays, rays) + 1e-12)[..., None]
    low, middle, high = np.quantile(seen[::8, ::8], [0.1, 0.5, 0.9], (0, 1)).astype(np.float32)
    seen = (seen - middle) * (0.7 * _SCREEN_SIDE / float((high - low).max() + 1e-9))
    field = cv2.remap(
        _outline_field(rng),
        seen + _SCREEN_SIDE / 2,
        None,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_REFLECT,
    )
    sharpness = log_uniform(rng, 0.3, 4) if place[3] else log_uniform(rng, 1, 25)
    passed = ((field + rng.uniform(-0.3, 0.9)) * sharpness + 0.5).clip(0, 1)
    passed = cv2.merge([passed * passed * (3 - 2 * passed)] * 3)
    shading = view.shading[light]
    shading -= (1 - passed) * np.maximum(shading - _BOUNCED * shading[::8, ::8].mean(), 0)


def _outline_field(rng: np.random.Generator) -> np.ndarray:
    """Of about unit variance. Its level lines are round, ragged or straight."""
    size, field = (_SCREEN_SIDE, _SCREEN_SIDE), np.zeros((_SCREEN_SIDE,) * 2, np.float32)
    across, down, weight, raggedness = rng.integers(2, 6), rng.integers(1, 6), 1.0, rng.random()
    for octave in range(4):
        coarse = rng.standard_normal((down << octave if down > 1 else 1, across << octave), "f4")
        field += weight * cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
        weight *= 0.6 * raggedness
    return (field - field.mean()) / (field.std() + 1e-6)
