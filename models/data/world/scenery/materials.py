"""What surfaces are made of."""

import dataclasses
from collections.abc import Callable

import cv2
import numpy as np

from pointops.models.data.darkroom.colors import ALBEDO_RANGE, any_color, color, pick, wall_color
from pointops.models.data.darkroom.numbers import log_uniform
from pointops.models.data.render.textures import Texture, noise, random_relief
from pointops.models.data.world.scenery import patterns

DIELECTRIC = 0.04  # what paint, varnish and plastic reflect head on


@dataclasses.dataclass(frozen=True, eq=False)
class Material:
    color: np.ndarray  # the mean, which is all that bounced light knows of it
    picture: np.ndarray | None = None
    tile: float = 0  # the width of the picture, if it is projected and not mapped by the mesh
    pattern: Texture | None = None  # a factor on the colour
    relief: Texture | None = None
    reflectance: float = 0
    roughness: float = 0.5  # GGX's alpha
    is_metal: bool = False
    emission: float = 0  # a factor on its colour
    switch: int = -1  # the light that it shines with


def pictured(picture: np.ndarray, tile: float = 0) -> Material:
    picture = picture.clip(*ALBEDO_RANGE).astype(np.float32, copy=False)
    return Material(np.array(cv2.mean(picture)[:3], np.float32), picture, tile)


class Materials:
    """Draws materials by their use. `swatch` gives a photo of a kind of surface, or None."""

    def __init__(
        self,
        rng: np.random.Generator,
        swatch: Callable[[np.random.Generator, str], np.ndarray | None],
        side: int = 256,
    ) -> None:
        self._rng, self._swatch, self._side = rng, swatch, side

    def finished(self, material: Material, glossy: float, bumpy: float = 0.0) -> Material:
        """With gloss and with relief, by those chances."""
        rng = self._rng
        if rng.random() < bumpy:
            material = dataclasses.replace(material, relief=random_relief(rng, 1, 1))
        if rng.random() < glossy:
            roughness = log_uniform(rng, 0.03, 0.45)
            return dataclasses.replace(material, reflectance=DIELECTRIC, roughness=roughness)
        return material

    def plain(self, ground: np.ndarray | None = None, glossy: float = 0.6) -> Material:
        ground = any_color(self._rng) if ground is None else ground
        return self.finished(Material(ground), glossy)

    def mottled(self, ground: np.ndarray, size: float, depth: float) -> Material:
        """Uneven over lengths of about `size`, whatever way the surface lies."""
        field = noise(self._rng, 3 / size)
        hue = (depth * self._rng.normal(1, 0.3, 3)).astype(np.float32)
        return Material(ground, pattern=lambda points, _: np.exp(field(points)[:, None] * hue))

    def metal(self) -> Material:
        ground = color(self._rng, "white", "grey", "beige")
        return Material(ground, is_metal=True, roughness=log_uniform(self._rng, 0.03, 0.3))

    def wood(self) -> Material:
        return self.finished(pictured(self._wood(), self._rng.uniform(0.4, 1.2)), 0.75)

    def furniture(self) -> Material:
        return self.wood() if self._rng.random() < 0.45 else self.plain()

    def fabric(self) -> Material:
        rng, ground = self._rng, any_color(self._rng)
        makers = {
            lambda: patterns.rough(rng, ground, 128, log_uniform(rng, 0.03, 0.25)): 6,
            lambda: patterns.woven(rng, ground, 128): 2,
            lambda: patterns.ornament(rng, ground): 1.5,
        }
        picture = self._photo("fabric", 0.25, pick(rng, makers))
        return self.finished(pictured(picture, log_uniform(rng, 0.15, 0.7)), 0.1, 0.15)

    def artwork(self, tile: float = 0) -> Material:
        rng = self._rng
        makers = {
            lambda: patterns.printed(rng, self._side): 3,
            lambda: patterns.drawing(rng, any_color(rng)): 1,
        }
        return self.finished(pictured(self._photo("print", 0.45, pick(rng, makers)), tile), 0.5)

    def thing(self, size: float) -> Material:
        """For anything small."""
        makers = {
            self.plain: 10,
            lambda: self.artwork(size * self._rng.uniform(1, 2)): 4,
            self.fabric: 2,
            self.wood: 1.5,
            self.metal: 1,
        }
        return pick(self._rng, makers)()

    def wall(self) -> Material:
        rng, ground = self._rng, wall_color(self._rng)
        makers = {
            lambda: self.plain(ground, 0.25): 60,
            lambda: self.finished(self.mottled(ground, 0.6, rng.uniform(0, 0.04)), 0.2, 0.3): 14,
            lambda: pictured(patterns.ornament(rng, ground), rng.uniform(0.2, 0.7)): 4,
            lambda: pictured(patterns.woven(rng, ground, 128), rng.uniform(0.2, 0.7)): 2,
            lambda: self._tiles(ground): 8,
            self._planks: 4,
            self.masonry: 6,
        }
        return pick(rng, makers)()

    def floor(self) -> Material:
        rng = self._rng
        ground = color(rng, "beige", "grey", "stone", "stone", "white", "muted", "black", "earth")

        def speckled() -> np.ndarray:
            return patterns.rough(rng, ground, self._side, log_uniform(rng, 0.03, 0.3))

        makers = {
            self._planks: 40,
            lambda: self._tiles(ground): 25,
            lambda: self.finished(pictured(speckled(), rng.uniform(0.7, 2.5)), 0.4): 25,
            lambda: self.plain(ground): 5,
            self.fabric: 5,
        }
        return pick(rng, makers)()

    def masonry(self) -> Material:
        rng = self._rng

        def bricks() -> np.ndarray:
            face = patterns.rough(
                rng, color(rng, "brick", "brick", "stone", "beige"), self._side, 0.15
            )
            return patterns.laid(rng, face, 16, 5, color(rng, "stone", "beige"))

        picture = self._photo("brick", 0.3, bricks)
        return self.finished(pictured(picture, rng.uniform(1, 2)), 0, 0.3)

    def facade(self) -> Material:
        rng = self._rng
        if rng.random() < 0.45:
            return self.masonry() if rng.random() < 0.75 else self._planks()
        plaster = patterns.rough(rng, wall_color(rng) * 0.85, self._side, rng.uniform(0.02, 0.12))
        return pictured(plaster, rng.uniform(2, 5))

    def stone(self, tile: float, *families: str) -> Material:
        rng = self._rng
        picture = self.stone_picture(*families or ("stone", "asphalt"))
        return self.finished(pictured(patterns.weathered(rng, picture), tile), 0, 0.3)

    def paving(self, tile: float) -> Material:
        rng, rows = self._rng, int(self._rng.choice([2, 4, 6, 10]))
        face = self.stone_picture("stone", "stone", "brick", "beige")
        joint = face.mean((0, 1)) * log_uniform(rng, 0.2, 1.2)
        picture = patterns.laid(rng, face, rows, rows // int(rng.integers(1, 3)), joint)
        return pictured(patterns.weathered(rng, picture), tile)

    def soil(self, tile: float) -> Material:
        """Grass, earth, gravel or fallen leaves."""
        rng = self._rng
        grains = np.array([color(rng, "stone", "earth", "beige") for _ in range(3)])

        def lawn() -> np.ndarray:
            return patterns.rough(rng, color(rng, "leaf"), self._side, rng.uniform(0.2, 0.5))

        makers = {
            lambda: self._photo("grass", 0.35, lawn): 5,
            lambda: self.stone_picture("earth", "beige"): 2,
            lambda: patterns.scattered(rng, grains, self._side): 3,
        }
        picture = patterns.weathered(rng, pick(rng, makers)())
        return self.finished(pictured(picture, tile), 0, 0.3)

    def foliage(self, size: float) -> Material:
        family = pick(self._rng, {"leaf": 12, "earth": 1, "vivid": 0.5})
        return self.finished(self.mottled(color(self._rng, family), size, 0.25), 0.3)

    def _photo(self, kind: str, chance: float, otherwise: Callable[[], np.ndarray]) -> np.ndarray:
        rng = self._rng
        photo = self._swatch(rng, kind) if rng.random() < chance else None
        if photo is None:
            return otherwise()
        if kind != "print" and (rng.random() < 0.4 or np.ptp(photo[0, 0]) == 0):
            return photo * (otherwise().mean((0, 1)) / photo.mean((0, 1)))
        return photo * (rng.uniform(0.7, 1) * rng.lognormal(0, 0.05, 3)).astype(np.float32)

    def _wood(self) -> np.ndarray:
        ground = color(self._rng, "pale wood", "dark wood")
        return self._photo("wood", 0.55, lambda: patterns.wood(self._rng, ground, self._side))

    def stone_picture(self, *families: str) -> np.ndarray:
        rng, ground = self._rng, color(self._rng, *families)
        depth = log_uniform(rng, 0.08, 0.65)
        return self._photo("stone", 0.4, lambda: patterns.rough(rng, ground, self._side, depth))

    def _planks(self) -> Material:
        rng, grain = self._rng, self._wood()
        is_upright = np.abs(np.diff(grain, axis=0)).mean() < np.abs(np.diff(grain, axis=1)).mean()
        grain = np.ascontiguousarray(grain.transpose(1, 0, 2)) if is_upright else grain
        joint = grain.mean((0, 1)) * rng.uniform(0.2, 0.9)
        picture = patterns.laid(
            rng, grain, int(rng.integers(6, 18)), int(rng.integers(1, 4)), joint
        )
        picture = np.ascontiguousarray(np.rot90(picture, int(rng.integers(2))))
        return self.finished(pictured(picture, rng.uniform(1.2, 2.2)), 0.8)

    def _tiles(self, ground: np.ndarray) -> Material:
        rng, rows = self._rng, int(self._rng.choice([4, 6, 8, 12]))
        makers = {
            lambda: patterns.marble(rng, ground, self._side): 1,
            lambda: patterns.rough(rng, ground, self._side, log_uniform(rng, 0.01, 0.15)): 2,
        }
        face = self._photo("marble", 0.15, pick(rng, makers))
        joint = color(rng, "white", "grey", "stone")
        picture = patterns.laid(rng, face, rows, rows // rng.choice([1, 1, 2]), joint)
        return self.finished(pictured(picture, log_uniform(rng, 0.6, 2.5)), 0.85)
