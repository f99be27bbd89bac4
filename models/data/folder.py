"""Users' own frames: a folder for each, as docs/training.md describes."""

from functools import partial
from pathlib import Path

import numpy as np

from pointops.io import read_depth, read_image, read_intrinsics
from pointops.models.data.example import Example, Source, Split, hold_out, read_srgb, read_values

_PARTS = ("image", "depth", "albedo", "shading", "light", "mask", "intrinsics")


def sources(root: Path, split: Split, color_space: str | None = None) -> list[Source]:
    """`color_space` is that of 16-bit pictures. 8-bit ones are sRGB and .npy arrays are linear."""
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
                raise ValueError(f"{folder} has both {files[part].name} and {path.name}")
        if missing := [part for part in _PARTS[:3] if part not in files]:
            raise ValueError(f"{folder} has no {missing[0]} file")
        found.append(Source(folder.name, tuple(files.values()), partial(_read, files, color_space)))
    return found


def _read(files: dict[str, Path], color_space: str | None) -> Example:
    image, albedo, shading = (
        _read_colors(files[part], color_space) if part in files else None
        for part in ("image", "albedo", "shading")
    )
    assert image is not None and albedo is not None
    mask = np.ones(image.shape[:2], bool)
    if "mask" in files:
        mask = (
            np.load(files["mask"]) > 0
            if _is_array(files["mask"])
            else read_values(files["mask"])[..., 0] > 0.5
        )
    elif not _is_array(files["image"]) and (alpha := read_image(files["image"]).mask) is not None:
        mask = alpha
    return Example(
        image,
        np.load(files["depth"]).astype(np.float32)
        if _is_array(files["depth"])
        else read_depth(files["depth"]),
        read_intrinsics(files["intrinsics"]) if "intrinsics" in files else None,
        mask,
        albedo,
        shading,
        np.load(files["light"]) if "light" in files else None,
    )


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _read_colors(path: Path, color_space: str | None) -> np.ndarray:
    if _is_array(path):
        values = np.load(path).astype(np.float32)
        return np.stack([values] * 3, -1) if values.ndim == 2 else values
    is_8_bit = read_image(path).rgb.dtype == np.uint8
    if not is_8_bit and color_space is None:
        raise ValueError(
            f"{path.name} has 16 bits, so it needs color_space=srgb or color_space=linear"
        )
    return read_srgb(path) if is_8_bit or color_space == "srgb" else read_values(path)
