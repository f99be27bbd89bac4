"""From a traced view to a labelled photo: the fast half, which is done anew at each use."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

import pointops
from pointops.models.data.darkroom import sensor
from pointops.models.data.darkroom.colors import ALBEDO_RANGE, any_color, pick
from pointops.models.data.darkroom.looks import Look, random_look
from pointops.models.data.darkroom.views import (
    View,
    decode_albedo,
    decode_glow,
    encode_albedo,
)

_TONE_STEPS, _TONE_RANGE = 16384, 2  # of the table from linear values to levels
_DARK_NOISE = 0.004  # the brightness whose photon noise equals the noise of reading a pixel
_SMALL_MATERIAL = 0.04  # a share of the bounces, below which a new colour would change few
_NEW_COLORS = 12
_SENSORS_FOR_OBJECTS = {sensor.scan: 7, sensor.stereo: 3}  # with their relative chances
_SENSORS_FOR_SCENES = {sensor.stereo: 6, sensor.scan: 2, sensor.lidar: 2}


class Shot(NamedTuple):
    """(H, W, ...) arrays in the camera's frame. The labels are linear float32.

    Before noise and the tone curve, the image is albedo x shading + glow.
    """

    image: np.ndarray  # uint8 sRGB
    depth: np.ndarray  # metres; 0 is a hole
    intrinsics: np.ndarray
    mask: np.ndarray  # where the labels count; the image may be clipped there
    albedo: np.ndarray
    shading: np.ndarray  # with exposure, white balance and vignetting
    light: np.ndarray  # unit, toward the strongest light
    glow: np.ndarray  # gloss, and outside the mask also emitters and sky


def develop(
    view: View, rng: np.random.Generator, look: Look | None = None, *, sensors: float = 0.7
) -> Shot:
    """A photo with a random look unless one is given, and with measured depth by chance `sensors`.

    Two photos of a view have the same albedo, but for the blur of their lenses.
    """
    look = look or random_look(view, rng)
    albedo = decode_albedo(view.albedo)
    shading, glow = np.zeros_like(albedo), np.zeros_like(albedo)
    for number in np.flatnonzero(look.lights.any(1)):
        color = np.tile(look.lights[number], (albedo.shape[1], 1))  # NumPy is slow on rows of 3
        shading += torch.from_numpy(view.shading[number]).float().numpy() * color
        glow += decode_glow(view.glow[number]) * color
    if look.hardness != 1:
        shading = np.maximum(shading, 0) ** np.float32(look.hardness)
    falloff = _falloff(view.depth.shape, look.vignette)
    shading *= cv2.merge([falloff] * 3)
    glow *= cv2.merge([np.where(view.mask, falloff * float(look.gloss), falloff)] * 3)

    diffuse = albedo * shading
    if look.blur:
        blurred = (cv2.GaussianBlur(x, (5, 5), look.blur) for x in (albedo, diffuse, glow))
        albedo, diffuse, glow = blurred
        shading = diffuse / np.maximum(albedo, 1e-6)
    image = _recorded(diffuse + glow, look, rng)
    depth = _measured(view, rng) if rng.random() < sensors and view.depth.any() else view.depth
    return Shot(image, depth, view.intrinsics, view.mask, albedo, shading, _light(view, look), glow)


def repaint(views: list[View], rng: np.random.Generator) -> list[View]:
    """The views of one scene with new colours under the same patterns.

    Materials that bounce much of the light change only a little, since that light is kept.
    """
    palette, coverage = views[0].palette, views[0].coverage
    painted = palette * rng.lognormal(0, 0.08, (len(palette), 1))
    painted *= rng.lognormal(0, 0.03, palette.shape)
    is_new = (coverage < _SMALL_MATERIAL) & (rng.random(len(palette)) < 0.5)
    is_new[0] = False
    colors = np.array([any_color(rng) for _ in range(_NEW_COLORS)])
    painted[is_new] = colors[rng.integers(_NEW_COLORS, size=is_new.sum())]
    painted = painted.astype(np.float32)

    def repainted(view: View) -> View:
        samples = [cv2.merge([rows] * 3) for rows in view.materials]
        before, after = (sum(cv2.LUT(s, x[None]) for s in samples) for x in (palette, painted))
        albedo = np.minimum(decode_albedo(view.albedo) * after / before, ALBEDO_RANGE[1])
        return view._replace(albedo=encode_albedo(albedo), palette=painted)

    return [repainted(view) for view in views]


def _falloff(shape: tuple[int, ...], vignette: float) -> np.ndarray:
    down, across = (np.exp(-vignette * np.linspace(-1, 1, n) ** 2) for n in shape)
    return np.outer(down.astype(np.float32), across.astype(np.float32))


def _recorded(radiance: np.ndarray, look: Look, rng: np.random.Generator) -> np.ndarray:
    if look.noise:
        grain: np.ndarray = rng.standard_normal(radiance.shape, np.float32)
        if rng.random() < 0.5:  # as demosaicing spreads it
            grain = 2 * cv2.GaussianBlur(grain, (3, 3), 0.7)
        radiance = radiance + float(look.noise) * np.sqrt(radiance + _DARK_NOISE) * grain
    steps = (radiance * (_TONE_STEPS / _TONE_RANGE) + 0.5).clip(0, _TONE_STEPS)
    image = _tone_curve(look).take(steps.astype(np.int32))
    if look.sharpening:
        soft = cv2.GaussianBlur(image, (5, 5), 1)
        image = cv2.addWeighted(image, 1 + look.sharpening, soft, -look.sharpening, 0)
    if look.quality:
        settings = [cv2.IMWRITE_JPEG_QUALITY, look.quality]
        _, file = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), settings)
        image = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
    return image


def _tone_curve(look: Look) -> np.ndarray:
    linear = np.linspace(0, _TONE_RANGE, _TONE_STEPS + 1, dtype=np.float32)
    if look.shoulder:
        over = np.maximum(linear - (1 - look.shoulder), 0)
        linear = linear - over + look.shoulder * np.tanh(over / look.shoulder)
    levels = pointops.encode_srgb(torch.from_numpy(linear).clamp(max=1)).numpy()
    levels += look.contrast * levels * (1 - levels) * (2 * levels - 1)
    return np.rint(255 * levels).astype(np.uint8)


def _measured(view: View, rng: np.random.Generator) -> np.ndarray:
    sensors = _SENSORS_FOR_OBJECTS if view.is_of_an_object else _SENSORS_FOR_SCENES
    return pick(rng, sensors)(view.depth, rng)


def _light(view: View, look: Look) -> np.ndarray:
    place = np.linalg.solve(view.pose, view.places[look.lights.sum(1).argmax()])
    x, y, z, is_near = place.tolist()
    right, down, ahead = cv2.split(view.positions(view.depth * is_near))
    toward = [x - right, y - down, z - ahead]
    length = np.sqrt(sum(axis * axis for axis in toward))
    return cv2.merge([axis / length for axis in toward])
