"""The random choices that turn a view into a photo: its lights, and the camera's settings."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform
from pointops.models.data.darkroom.views import LightKind, View, decode_albedo

# The change of log red, green and blue from daylight to a black body that is 100 mireds warmer.
_WARMING = np.array([0.26, -0.05, -0.52])
_GREENING = np.array([-0.5, 0.5, -0.5])
_MIDDLE_GREY, _HIGHLIGHT = 0.18, 0.6  # where a camera's meter would like them
_MOST_OVEREXPOSED = 1.6  # for the sake of the middle tones
_CALIBRATED = 0.6  # the share of lone objects that are photographed as in a laboratory
_METER_STEP = 37  # between the pixels that it reads


class Look(NamedTuple):
    """The defaults are those of a perfect camera."""

    lights: np.ndarray  # (L, 3) factors, which include exposure and white balance
    hardness: float = 1  # an exponent on shading, as a camera's steeper tone curve gives it
    gloss: float = 1  # a factor on gloss
    vignette: float = 0  # the loss of log brightness at the middle of each side
    blur: float = 0  # in pixels
    noise: float = 0  # the deviation of photon noise at white
    contrast: float = 0  # the strength of an S-curve
    shoulder: float = 0  # how softly highlights meet white
    sharpening: float = 0
    quality: int | None = None  # of JPEG


def random_look(view: View, rng: np.random.Generator) -> Look:
    """It is exposed for this view, and suits the others of its scene as a fixed exposure does."""
    lights = _random_lights(view, rng)
    is_calibrated = view.is_of_an_object and rng.random() < _CALIBRATED
    if is_calibrated:
        lights = lights.mean(1, keepdims=True) * _tint(rng.normal(0, 5), 0)
    rows, columns = np.nonzero(view.mask if view.mask.any() else ~view.mask)
    rows, columns = rows[::_METER_STEP], columns[::_METER_STEP]
    shading = np.einsum("lnc,lc->nc", view.shading[:, rows, columns].astype(np.float32), lights)
    albedo = decode_albedo(view.albedo[rows, columns])

    # White balance removes none, some or all of the colour of the lamps or of the light in view.
    cast = np.log(lights.sum(0) if rng.random() < 0.5 else np.median(shading, 0) + 1e-6)
    balance = np.exp(-rng.choice([0, rng.uniform(0.3, 1)], p=[0.35, 0.65]) * cast)
    balance = 1 if is_calibrated else balance * _tint(rng.normal(-5, 15), rng.normal(0, 0.025))
    hardness = 1 if is_calibrated else rng.choice([1, rng.uniform(1, 1.5)])
    brightness = (albedo * (shading.clip(0) * balance) ** hardness).mean(1) + 1e-9
    middle, high = np.quantile(brightness, [0.5, 0.95])
    for_middle, for_highlights = _MIDDLE_GREY / middle, _HIGHLIGHT / high
    exposure = np.sqrt(for_middle * min(for_middle, for_highlights))
    exposure = min(exposure, _MOST_OVEREXPOSED * for_highlights) * rng.lognormal(0, 0.4)

    if is_calibrated:  # with polarisers against gloss, and nothing clipped
        lights = lights * _HIGHLIGHT / brightness.max()
        return Look(lights.astype(np.float32), gloss=0, noise=log_uniform(rng, 0.002, 0.01))
    is_raw = rng.random() < 0.3
    return Look(
        lights=(lights * balance * exposure ** (1 / hardness)).astype(np.float32),
        hardness=hardness,
        gloss=rng.choice([rng.uniform(0, 1), rng.uniform(0.8, 1.4)]),
        vignette=rng.choice([0, rng.uniform(0, 0.25)]),
        blur=rng.choice([0, 0, rng.uniform(0.3, 0.65)]),
        noise=log_uniform(rng, 0.002, 0.035),
        contrast=0 if is_raw else rng.uniform(-0.1, 0.45),
        shoulder=0 if is_raw else rng.uniform(0, 0.5),
        sharpening=0 if is_raw else rng.choice([0, rng.uniform(0, 0.7)]),
        quality=None if is_raw or rng.random() < 0.3 else int(rng.integers(65, 98)),
    )


def _random_lights(view: View, rng: np.random.Generator) -> np.ndarray:
    suns, skies, lamps = (np.flatnonzero(view.sources == source) for source in LightKind)
    lights = np.zeros((len(view.sources), 3))
    is_studio = view.is_of_an_object
    has_daylight = len(lamps) == 0 or rng.random() < (0.4 if is_studio else 0.75)
    is_sunny = has_daylight and len(suns) > 0 and rng.random() < (0.85 if len(lamps) == 0 else 0.65)

    blueness = rng.uniform(-25, 90)
    lights[skies] = _tint(-blueness, rng.normal(0, 0.02))
    if is_sunny:
        sun = rng.choice(suns)
        over_sky = log_uniform(rng, 1.5, 20) * view.strengths[sun] / view.strengths[skies].sum()
        warmth = rng.uniform(-10, 30) + rng.exponential(15)
        lights[sun] = over_sky * _tint(warmth, rng.normal(0, 0.01))
    lights /= max(lights.mean(1).sum(), 1e-9)
    if not has_daylight:
        lights *= log_uniform(rng, 0.002, 0.15)

    if len(lamps) and (not has_daylight or rng.random() < (0.3 if is_sunny else 0.6)):
        is_on = rng.random(len(lamps)) < 0.35
        is_on[rng.integers(len(lamps))] = True
        for lamp in lamps[is_on]:
            is_warm = rng.random() < (0.25 if is_studio else 0.55)
            mireds = rng.uniform(50, 190) if is_warm else rng.normal(0, 25)
            greenness = rng.normal(0, 0.3 if rng.random() < 0.04 else 0.04)
            lights[lamp] = log_uniform(rng, 0.3, 3) * _tint(mireds, greenness)
    return lights


def _tint(mireds: float, greenness: float) -> np.ndarray:
    """A colour with a mean of 1, that many mireds warmer than daylight."""
    color = np.exp(mireds / 100 * _WARMING + greenness * _GREENING)
    return color / color.mean()
