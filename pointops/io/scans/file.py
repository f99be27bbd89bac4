"""What every reader of a scan returns."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pointops.color import encode_srgb
from pointops.errors import InputError
from pointops.io.atomic import Content, write_atomically

PART = 1 << 18  # points that are encoded at a time


class Paint(NamedTuple):
    """New colours for a scan's points."""

    linear: np.ndarray
    white: float
    is_srgb: bool  # how the file stores colours
    is_light: bool
    added: Mapping[str, np.ndarray]

    def levels(self, part: Any, full: float = 1) -> np.ndarray:
        """As stored, from 0 to `full`; whole numbers, unless that is 1."""
        return levels_of(self.linear[part] / np.float32(self.white), self.is_srgb, full)


def parts_of(rows: np.ndarray) -> Iterator[slice]:
    return (slice(start, start + PART) for start in range(0, len(rows), PART))


def levels_of(linear: np.ndarray, is_srgb: bool, full: float) -> np.ndarray:
    values = torch.from_numpy(linear).clamp(0, 1)
    values = encode_srgb(values) if is_srgb else values
    return (values if full == 1 else (values.double() * full).round()).numpy()


Files = dict[str, Content]


@dataclass(frozen=True)
class ScanFile:
    """A file's points. A textured mesh has one for each texel that it shows."""

    path: Path
    kind: str  # for people to read
    xyz: np.ndarray
    rgb: np.ndarray | None
    encode: Callable[[str, Paint], Files] | None  # None, if the format cannot be written
    normals: np.ndarray | None = None  # zero where unknown
    have_signs: bool = True  # a splat's axes have none
    viewpoint: np.ndarray | None = None
    up: str | None = None  # by the format's convention
    color_space: str | None = None
    # Gives a copy of a PLY file with some properties set or added, named as for `encode_ply`.
    with_floats: Callable[[Mapping[str, np.ndarray]], Content] | None = None

    def recolored(
        self,
        name: str,
        linear: Any,
        *,
        white: float = 1,
        is_light: bool = False,
        added: Mapping[str, np.ndarray] = {},
    ) -> Files:
        """The files of a copy called `name` with (N, 3) `linear` colours, the main one last.

        Textures keep their detail between the points, unless the colours are of a light. A PLY file
        other than a splat also takes `added` properties, named as for `encode_ply`; its own
        normals stay.
        """
        linear = np.asarray(linear, np.float32)
        if self.encode is None:
            raise InputError(f"{self.path}: its format cannot be written; use PLY")
        if linear.shape != self.xyz.shape:
            raise InputError(f"colours must be {self.xyz.shape}, got {linear.shape}")
        if Path(name).suffix.lower() != self.path.suffix.lower():
            raise InputError(f"a copy of {self.path.name} must end in {self.path.suffix}")
        is_srgb = self.color_space != "linear"
        return self.encode(name, Paint(linear, white, is_srgb, is_light, added))

    def save(self, path: str | os.PathLike[str], linear: Any, **options: Any) -> None:
        """Writes `recolored`. Textures and the like go beside `path`, and are named after it."""
        path = Path(path)
        for name, content in self.recolored(path.name, linear, **options).items():
            write_atomically(path.with_name(name), content)


def bytes_of(path: Path, start: int = 0) -> Iterator[bytes]:
    with open(path, "rb") as file:
        file.seek(start)
        while piece := file.read(1 << 24):
            yield piece
