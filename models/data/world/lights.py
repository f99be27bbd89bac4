"""Suns, skies and lamps. Shading is irradiance over pi, so radiance is albedo x shading."""

from typing import NamedTuple

import cv2
import numpy as np

from pointops.models.data.darkroom.numbers import unit
from pointops.models.data.darkroom.views import LightKind
from pointops.models.data.world.sampling import (
    TURN,
    around,
    column,
    diffuse,
    inner,
    split_length,
)

_FAR = np.float32(1000)
_SOFT_SKY = (32, 16)  # a finer one adds noise to diffuse light, and nothing else


class Incoming(NamedTuple):
    """One random ray from each point toward a light, and the shading if nothing blocks it."""

    directions: np.ndarray
    distances: np.ndarray | np.float32
    shading: np.ndarray  # (N,) or (3, N)


class Sun(NamedTuple):
    """It gives a shading of 1 to a surface that faces it."""

    direction: np.ndarray
    radius: float  # in radians

    def source(self) -> LightKind:
        return LightKind.SUN

    def place(self) -> np.ndarray:
        return np.append(self.direction, 0)

    def sample(self, points: np.ndarray, normals: np.ndarray, uniform: np.ndarray) -> Incoming:
        cosines = np.cos(float(self.radius) * np.sqrt(uniform[0]))
        directions = around(column(self.direction), cosines, uniform[1])
        return Incoming(directions, _FAR, np.maximum(inner(directions, normals), 0))


class Opening(NamedTuple):
    corner: np.ndarray
    across: np.ndarray
    up: np.ndarray

    def center(self) -> np.ndarray:
        return self.corner + (self.across + self.up) / 2


class Sky(NamedTuple):
    radiance: np.ndarray  # (H, W, 3), by latitude from the zenith down and by longitude
    windows: tuple[Opening, ...] = ()  # if any, its light enters only through these

    def source(self) -> LightKind:
        return LightKind.SKY

    def place(self) -> np.ndarray:
        if self.windows:
            return np.append(self.windows[0].center(), 1)
        weights = self.radiance.mean(-1) * np.sin(_polar_angles(len(self.radiance)))[:, None]
        mean = np.einsum("hw,hwi->i", weights, sky_directions(*weights.shape))
        return np.append(unit(mean + np.array([0, 1e-6, 0])), 0)

    def seen_along(self, directions: np.ndarray) -> np.ndarray:
        return _look_up(self.radiance, directions)

    def sample(self, points: np.ndarray, normals: np.ndarray, uniform: np.ndarray) -> Incoming:
        soft = cv2.resize(self.radiance, _SOFT_SKY, interpolation=cv2.INTER_AREA)
        if not self.windows:
            directions = diffuse(normals, uniform)
            return Incoming(directions, _FAR, _look_up(soft, directions))
        corner, across, up = _choose(self.windows, uniform[0])
        directions, distances = split_length(
            corner + uniform[1] * across + uniform[2] * up - points
        )
        # Windows are upright, which leaves two terms of the cross product.
        seen_area = np.abs((directions[2] * across[0] - directions[0] * across[2]) * up[1])
        solid_angle = np.minimum(seen_area / distances**2, TURN) * len(self.windows)
        shading = solid_angle * np.maximum(inner(directions, normals), 0) / np.pi
        return Incoming(directions, _FAR, shading * _look_up(soft, directions))


class Bulb(NamedTuple):
    center: np.ndarray
    half_size: np.ndarray  # of the box that shines
    axis: np.ndarray  # of its beam
    cutoff: float = -3  # the cosine at which the beam has faded out
    fade: float = 1  # the range of cosines over which it does
    clearance: float = 0  # nothing this near blocks it, such as its own glass
    power: float = 1  # the shading at a metre


class Lamps(NamedTuple):
    """Bulbs on one switch."""

    bulbs: tuple[Bulb, ...]

    def source(self) -> LightKind:
        return LightKind.LAMP

    def place(self) -> np.ndarray:
        return np.append(self.bulbs[0].center, 1)

    def sample(self, points: np.ndarray, normals: np.ndarray, uniform: np.ndarray) -> Incoming:
        bulb = Bulb(*_choose(self.bulbs, uniform[0]))
        remainder = uniform[0] * len(self.bulbs)
        within = 2 * np.stack([uniform[1], remainder - np.floor(remainder), uniform[2]]) - 1
        directions, distances = split_length(bulb.center + within * bulb.half_size - points)
        beam = ((-inner(directions, bulb.axis) - bulb.cutoff) / bulb.fade).clip(0, 1)
        softened = distances**2 + 0.1 * inner(bulb.half_size, bulb.half_size)
        shading = np.maximum(inner(directions, normals), 0) * beam / softened
        reach = np.maximum(distances - bulb.clearance, 1e-4)
        return Incoming(directions, reach, shading * (len(self.bulbs) * bulb.power))


Light = Sun | Sky | Lamps


def sky_directions(height: int, width: int) -> np.ndarray:
    """(H, W, 3), of the pixels of a sky's map."""
    polar = _polar_angles(height)[:, None]
    azimuth = TURN * ((np.arange(width) + 0.5) / width - 0.5)
    x, z = np.sin(polar) * np.sin(azimuth), np.sin(polar) * np.cos(azimuth)
    return np.dstack([x, np.broadcast_to(np.cos(polar), x.shape), z])


def _polar_angles(height: int) -> np.ndarray:
    return np.pi * (np.arange(height) + 0.5) / height


def _look_up(radiance: np.ndarray, directions: np.ndarray) -> np.ndarray:
    height, width, _ = radiance.shape
    x, y, z = directions
    rows = (np.arccos(y.clip(-1, 1)) * ((height - 1e-3) / np.pi)).astype(np.intp)
    columns = ((np.arctan2(x, z) / TURN + 0.5) * (width - 1e-3)).astype(np.intp)
    return radiance.reshape(-1, 3).T.take(rows * width + columns, 1)


def _choose(options: tuple[tuple, ...], uniform: np.ndarray) -> list:
    """The fields of one option for each random number, along a last axis."""
    fields = [np.array(field, np.float32).T for field in zip(*options, strict=True)]
    if len(options) == 1:
        return fields
    chosen = (uniform * len(options)).astype(np.intp)
    return [field.take(chosen, -1, mode="clip") for field in fields]
