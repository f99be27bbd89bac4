"""A traced view as it is cached, and the encodings that keep it small."""

import enum
from typing import NamedTuple

import cv2
import numpy as np
import torch

import pointops

_SRGB_LEVELS = pointops.decode_srgb(torch.arange(256) / 255).numpy()
_ALBEDO_CODES = (255 * pointops.encode_srgb(torch.linspace(0, 1, 8192))).round().byte().numpy()
_GLOW_FLOOR, _GLOW_STEP = 0.01, 0.04  # levels are 4 % apart, up to 269 times a light's shading
_GLOW_LEVELS = (_GLOW_FLOOR * np.expm1(_GLOW_STEP * np.arange(256))).astype(np.float32)
_NORMAL_LENGTH = 127


class LightKind(enum.IntEnum):
    SUN = 0
    SKY = 1  # or whatever else surrounds the scene
    LAMP = 2


class View(NamedTuple):
    """What one camera sees under each of L white lights. The camera's x is right and y is down."""

    depth: np.ndarray  # (H, W) float32 metres along z, at the pixel's centre; 0 for sky
    intrinsics: np.ndarray  # (3, 3)
    pose: np.ndarray  # (4, 4), from the camera to a world whose y also points down
    normals: np.ndarray  # (H, W, 3) int8 in the camera's frame: see `decode_normals`
    mask: np.ndarray  # (H, W) bool: not sky, an emitter or metal
    albedo: np.ndarray  # (H, W, 3) uint8 sRGB: see `decode_albedo`
    materials: np.ndarray  # (4, H, W) uint8 rows of the palette, for four places in each pixel
    shading: np.ndarray  # (L, H, W, 3) float16, with a mean of 1 over the scene's views
    glow: np.ndarray  # (L, H, W, 3) uint8, of gloss, emitters and sky: see `decode_glow`
    # The rest are the same in all views of a scene.
    palette: np.ndarray  # (256, 3) mean colours of the materials
    coverage: np.ndarray  # (256,) their shares of the light that bounces
    sources: np.ndarray  # (L,) values of `LightKind`
    strengths: np.ndarray  # (L,) factors that undo the scaling of `shading`
    places: np.ndarray  # (L, 4) of the lights in the world: (x, y, z, 1), or a direction and 0

    @property
    def is_of_an_object(self) -> bool:
        """Only a lone object has no sun."""
        return LightKind.SUN not in self.sources

    def positions(self, depth: np.ndarray) -> np.ndarray:
        """(H, W, 3) in the camera's frame."""
        height, width = depth.shape
        (focal_x, _, center_x), (_, focal_y, center_y), _ = self.intrinsics.tolist()
        right = (np.arange(width, dtype=np.float32) - center_x) / focal_x
        down = (np.arange(height, dtype=np.float32)[:, None] - center_y) / focal_y
        return cv2.merge([right * depth, down * depth, depth])


def encode_albedo(albedo: np.ndarray) -> np.ndarray:
    return _ALBEDO_CODES.take((albedo * (len(_ALBEDO_CODES) - 1) + 0.5).astype(np.int32))


def decode_albedo(stored: np.ndarray) -> np.ndarray:
    return cv2.LUT(stored, _SRGB_LEVELS)


def encode_glow(glow: np.ndarray) -> np.ndarray:
    return np.rint(np.log1p(glow / _GLOW_FLOOR) / _GLOW_STEP).clip(0, 255).astype(np.uint8)


def decode_glow(stored: np.ndarray) -> np.ndarray:
    """One light's (H, W, 3)."""
    return cv2.LUT(stored, _GLOW_LEVELS)


def encode_normals(normals: np.ndarray) -> np.ndarray:
    return np.rint(_NORMAL_LENGTH * normals).astype(np.int8)


def decode_normals(stored: np.ndarray) -> np.ndarray:
    return stored * np.float32(1 / _NORMAL_LENGTH)
