"""The files that a mesh names. They are copied with it, so a name must not reach just any file."""

import os
import re
from pathlib import Path, PureWindowsPath

from pointops.errors import InputError

_IMAGES = re.compile(r"\.(png|jpe?g|tiff?|bmp|tga|webp|exr|hdr|dds|ktx2?|gif|avif)", re.IGNORECASE)


def find(folder: Path, name: str) -> Path | None:
    """Within `folder`, or an image along a relative path.

    Exporters leave the paths of their own machines, and Windows ignores case.
    """
    parts = PureWindowsPath(name)
    for relative in ([] if parts.anchor else [parts.parts]) + [(parts.name,)]:
        path = folder
        for part in relative:
            path = _entry(path, part)
        if os.path.isfile(path) and (
            _IMAGES.fullmatch(path.resolve().suffix)
            or path.resolve().is_relative_to(folder.resolve())
        ):
            return path
    return None


def require(folder: Path, name: str) -> Path:
    if (path := find(folder, name)) is None:
        raise InputError(f"it needs {name[:200]!r}, which is not in its folder")
    return path


def _entry(folder: Path, name: str) -> Path:
    if os.path.exists(folder / name) or not os.path.isdir(folder):
        return folder / name
    return next(
        (x for x in sorted(folder.iterdir()) if x.name.lower() == name.lower()), folder / name
    )


def name_for(main: str, number: int, suffix: str) -> str:
    """Without spaces, which OBJ and URIs cannot hold."""
    stem = re.sub(r"[^\w.-]", "_", Path(main).stem, flags=re.ASCII)
    is_plain = re.fullmatch(r"\.[a-z0-9]{1,5}", suffix.lower())
    return f"{stem}_{number}{suffix.lower() if is_plain else '.bin'}"
