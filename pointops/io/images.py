"""Colour and depth images."""

import os
from typing import NamedTuple

import cv2
import numpy as np

from pointops.depth import is_measured
from pointops.errors import InputError
from pointops.io.pixels import read_pixels


class Image(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8, uint16 or float32
    mask: np.ndarray | None  # (H, W) bool, from an alpha channel that hides something
    color_space: str | None  # "srgb" or "linear", or None if the format does not say
    orientation: int  # EXIF's, which has not been applied


@np.errstate(all="ignore")  # a float64 too large for float32 becomes infinite
def read_image(path: str | os.PathLike[str]) -> Image:
    """Pixels as the file stores them, which is how a sensor's depth lines up with them."""
    values, is_radiance, orientation = read_pixels(path)
    if values.dtype.kind == "f":
        values = values.astype(np.float32, copy=False)
    elif values.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path}: colour must be 8-bit, 16-bit or float, not {values.dtype}")
    is_grey, has_alpha = values.shape[2] < 3, values.shape[2] in (2, 4)
    rgb = np.repeat(values[..., :1], 3, 2) if is_grey else values[..., :3]
    mask = color_space = None
    if has_alpha and not (shown := values[..., -1] > 0).all():
        mask = shown
    if is_radiance:
        color_space = "linear"
    elif values.dtype == np.uint8:
        color_space = "srgb"
    return Image(np.ascontiguousarray(rgb), mask, color_space, orientation)


@np.errstate(all="ignore")
def read_depth(path: str | os.PathLike[str], *, allow_8_bits: bool = False) -> np.ndarray:
    """(H, W) uint16 or float32 values in the file's own unit."""
    values = read_pixels(path, is_depth=True).values
    if values.dtype.kind not in "buif":
        raise InputError(f"{path}: depth must be whole numbers or floats, not {values.dtype}")
    if values.shape[2] > 2 and not all(
        np.array_equal(values[..., 0], values[..., i], equal_nan=True) for i in (1, 2)
    ):
        raise InputError(
            f"{path}: a colour picture, not depth; save raw depth as a 16-bit PNG or as floats"
        )
    depth = np.ascontiguousarray(values[..., 0])
    if depth.itemsize == 1 and not allow_8_bits:
        raise InputError(
            f"{path}: 8-bit depth is a rescaled preview, which would distort the shape; save raw "
            "depth as a 16-bit PNG, or add --depth-kind relative if near is bright in it"
        )
    if depth.dtype.kind in "ui" and depth.itemsize > 2:  # as floats, its holes would not show
        depth = np.where(is_measured(depth), depth, 0)
    return depth if depth.dtype == np.uint16 else depth.astype(np.float32)


def encode_png(rgb: np.ndarray) -> bytes:
    """(H, W, 3) or (H, W) pixels of 8 or 16 bits. Photos gain nothing from a search for repeats."""
    pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb
    options = [cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY]
    return cv2.imencode(".png", pixels, options)[1].tobytes()
