"""PNG and JPEG images."""

import os
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np


class Image(NamedTuple):
    rgb: np.ndarray  # (H, W, 3), uint8 or uint16
    mask: np.ndarray | None  # (H, W) bool, from an alpha channel that hides something


def read_image(path: str | os.PathLike[str]) -> Image:
    """Pixels as the file stores them, which is how a sensor's depth lines up with them."""
    pixels = _decode(path)
    if pixels.ndim == 2:
        return Image(np.repeat(pixels[..., None], 3, 2), None)
    mask = pixels[..., 3] > 0 if pixels.shape[2] == 4 and not pixels[..., 3].all() else None
    return Image(np.ascontiguousarray(pixels[..., 2::-1]), mask)


def read_depth(path: str | os.PathLike[str]) -> np.ndarray:
    """(H, W) depth in the file's own unit."""
    pixels = _decode(path)
    if pixels.ndim == 3:
        if (pixels[..., 1:3] != pixels[..., :1]).any():
            raise ValueError(f"{path}: a colour picture, not depth; save raw depth as a 16-bit PNG")
        pixels = np.ascontiguousarray(pixels[..., 0])
    if pixels.dtype == np.uint8:
        raise ValueError(
            f"{path}: 8-bit depth is a rescaled preview, which would distort the shape; "
            "save raw depth as a 16-bit PNG"
        )
    return pixels


def read_sintel_depth(path: str | os.PathLike[str]) -> np.ndarray:
    """A .dpt file: "PIEH", int32 width and height, then float32 rows."""
    data = Path(path).read_bytes()
    width, height = (int.from_bytes(data[start : start + 4], "little") for start in (4, 8))
    if data[:4] != b"PIEH" or len(data) != 12 + 4 * width * height:
        raise ValueError(f"{path}: damaged, or not a Sintel depth file")
    return np.frombuffer(data, "<f4", offset=12).reshape(height, width)


def encode_png(rgb: np.ndarray) -> bytes:
    """(H, W, 3) or (H, W) pixels of 8 or 16 bits."""
    return cv2.imencode(".png", rgb[..., ::-1] if rgb.ndim == 3 else rgb)[1].tobytes()


def _decode(path: str | os.PathLike[str]) -> np.ndarray:
    data = np.frombuffer(Path(path).read_bytes(), np.uint8)
    try:
        pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ValueError(f"{path}: damaged, or not a PNG or JPEG image")
    return pixels
