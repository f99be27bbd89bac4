"""The frames of a folder or a pattern, each with its depth file."""

import glob
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from pointops import InputError
from pointops.io import CLOUD_SUFFIXES, files_of_scan

_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".pgm", ".ppm"}
_SUFFIXES |= {".exr", ".hdr", ".pfm", ".npy", ".dpt", ".heic", ".avif", *CLOUD_SUFFIXES}


class Pair(NamedTuple):
    source: Path
    depths: list[Path]  # those that match; there should be one
    name: str  # of its result folder


def is_many(source: Path) -> bool:
    return source.is_dir() or (glob.escape(str(source)) != str(source) and not source.exists())


def find_pairs(sources: Path, depths: Path | None) -> list[Pair]:
    """Files pair up by name without the extension or, failing that, by the last number in it."""
    found, depth_files = _files(sources), _files(depths) if depths else []
    if {path.resolve() for path in found} & {path.resolve() for path in depth_files}:
        raise InputError(
            "the images and --depth name the same files; tell them apart with quoted patterns, "
            "as in 'frames/color_*.jpg' --depth 'frames/depth_*.png'"
        )
    by_stem, by_number = defaultdict(list), defaultdict(list)
    for path in depth_files:
        by_stem[path.stem].append(path)
        by_number[_last_number(path)].append(path)
    numbers = Counter(map(_last_number, found))
    stems = Counter(path.stem.casefold() for path in found)
    if twice := [name for name, n in Counter(p.name.casefold() for p in found).items() if n > 1]:
        raise InputError(
            f"{sources}: several files are called {twice[0]}; run each folder by itself"
        )
    pairs = []
    for path in found:
        number = _last_number(path)
        numbered = by_number[number] if number and numbers[number] == 1 else []
        name = path.stem if stems[path.stem.casefold()] == 1 else path.name
        pairs.append(Pair(path, by_stem[path.stem] or numbered, name))
    return pairs


def _files(where: Path) -> list[Path]:
    if not is_many(where):
        raise InputError(f"{where}: no such folder; with many images, --depth is a folder too")
    paths = where.iterdir() if where.is_dir() else map(Path, glob.glob(str(where)))
    found = sorted(p for p in paths if p.suffix.lower() in _SUFFIXES and not p.name.startswith("."))
    attached = {file.resolve() for path in found for file in _attachments(path)}
    found = [path for path in found if not attached or path.resolve() not in attached]
    if not found:
        raise InputError(f"{where}: no images or clouds found")
    return found


def _attachments(path: Path) -> list[Path]:
    """A mesh's textures and buffers are no inputs of their own."""
    try:
        return files_of_scan(path)
    except (InputError, OSError):  # its own turn reports that
        return []


def _last_number(path: Path) -> str | None:
    numbers = re.findall(r"\d+(?:\.\d+)?", path.stem)
    return (numbers[-1].lstrip("0") or "0") if numbers else None
