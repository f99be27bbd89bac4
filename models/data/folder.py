"""Users' own frames: a folder for each, as docs/training.md describes."""

from functools import partial
from pathlib import Path

import numpy as np

from pointops import InputError
from pointops.io import declined_as, read_depth, read_image, read_intrinsics, reading
from pointops.models.base.color import linear_array
from pointops.models.data.example import DataOptions, Example, Source, Split, hold_out

_PARTS = ("image", "depth", "albedo", "shading", "light", "mask", "intrinsics")


def sources(options: DataOptions, split: Split) -> list[Source]:
    """`color_space` is that of 16-bit pictures. 8-bit ones are sRGB and float ones are linear."""
    root, color_space = options.root, options.color_space
    if split == "test" or (root / "validation").is_dir():
        return _frames(root / split, color_space)
    return hold_out(
        _frames(root / "train" if (root / "train").is_dir() else root, color_space), split
    )


def _frames(root: Path, color_space: str | None) -> list[Source]:
    found = []
    for folder in sorted(root.glob("[!._]*/")):
        files: dict[str, Path] = {}
        for path in sorted(folder.iterdir()):
            part = path.stem.lower()
            if part in _PARTS and files.setdefault(part, path) != path:
                raise InputError(f"{folder} has both {files[part].name} and {path.name}")
        if missing := [part for part in ("image", "albedo") if part not in files]:
            raise InputError(f"{folder} has no {missing[0]} file")
        found.append(Source(folder.name, tuple(files.values()), partial(_read, files, color_space)))
    return found


def _read(files: dict[str, Path], color_space: str | None) -> Example:
    image, albedo, shading = (
        _read_colors(files[part], color_space) if part in files else None
        for part in ("image", "albedo", "shading")
    )
    assert image is not None and albedo is not None
    mask = read_image(files["image"]).mask
    if "mask" in files:
        levels = read_depth(files["mask"], allow_8_bits=True)
        mask = levels > levels.max() / 2
    return Example(
        image,
        read_depth(files["depth"]) if "depth" in files else None,
        read_intrinsics(files["intrinsics"], image.shape) if "intrinsics" in files else None,
        np.ones(image.shape[:2], bool) if mask is None else mask,
        albedo,
        shading,
        _read_light(files["light"]) if "light" in files else None,
    )


def _read_light(path: Path) -> np.ndarray:
    with reading(path), declined_as("damaged, or not a .npy file of numbers"):
        return np.load(path).astype(np.float32)


def _read_colors(path: Path, color_space: str | None) -> np.ndarray:
    stored = read_image(path).rgb
    if stored.dtype.kind == "f":
        return stored
    if stored.dtype == np.uint16 and color_space is None:
        raise InputError(
            f"{path.name} must be 8-bit, float, or 16-bit with color_space=srgb or linear"
        )
    return linear_array(stored, is_srgb=stored.dtype == np.uint8 or color_space == "srgb")
