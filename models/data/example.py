"""A labelled frame, and where it comes from."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

import pointops.io
from pointops.models.display.pictures import unit_scaled

Split = Literal["train", "validation", "test"]


class Example(NamedTuple):
    """(H, W, ...) arrays, with linear colours. The image is about albedo x shading, up to scale."""

    image: np.ndarray
    depth: np.ndarray | None  # TLPNet needs none
    intrinsics: np.ndarray | None
    mask: np.ndarray
    albedo: np.ndarray
    shading: np.ndarray | None = None  # if None, grey image over grey albedo serves
    light: np.ndarray | None = None  # unit, toward the light, in the camera's frame


class Source(NamedTuple):
    name: str
    files: tuple[Path, ...]  # all that `read` depends on
    read: Callable[[], Example]


def read_values(path: Path) -> np.ndarray:
    """An image's stored values, scaled to 0-1."""
    return unit_scaled(pointops.io.read_image(path).rgb)


def read_srgb(path: Path) -> np.ndarray:
    return decode_srgb(read_values(path))


def decode_srgb(values: np.ndarray) -> np.ndarray:
    return pointops.decode_srgb(torch.from_numpy(values)).numpy()


def hold_out(sources: list[Source], split: Split) -> list[Source]:
    """Every tenth source, or else the last, is for validation."""
    held = set(range(9, len(sources), 10)) or {len(sources) - 1}
    return [source for i, source in enumerate(sources) if (i in held) == (split == "validation")]
