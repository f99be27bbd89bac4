"""A labelled frame, where it comes from, and what a user may say of its data set."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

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


class DataOptions(NamedTuple):
    """Each data set uses those that concern it."""

    root: Path = Path()
    frame_list: Path | None = None  # Sintel's image split
    color_space: str | None = None  # of 16-bit pictures in a folder
    assets: Path | None = None  # of the renders
    scenes: int = 100  # to render


class Source(NamedTuple):
    name: str
    files: tuple[Path, ...]  # all that `read` depends on
    read: Callable[[], Example]
    trace: Callable[[], list[Any]] | None = None  # a scene's views, which take any light


def seeds_of(split: Split, count: int) -> range:
    """Of generated scenes."""
    first = {"train": 0, "validation": 10**9, "test": 2 * 10**9}[split]
    return range(first, first + count)


def hold_out(sources: list[Source], split: Split) -> list[Source]:
    """Every tenth source, or else the last, is for validation."""
    held = set(range(9, len(sources), 10)) or {len(sources) - 1}
    return [source for i, source in enumerate(sources) if (i in held) == (split == "validation")]


def spread_over(sources: list[Source], most: int) -> list[Source]:
    return sources[:: math.ceil(len(sources) / most)]
