"""Clouds, meshes and splats as coloured points, which can be saved again with new colours.

Only the colours of a file are rewritten. Loaders that build a model of a scene lose what they do
not know, so OBJ and glTF are read here only as far as the colours need, and the rest is copied.
"""

import os
from dataclasses import replace
from pathlib import Path

from pointops.io.clouds import check_supported
from pointops.io.faults import reading
from pointops.io.scans import gltf, las, obj, tables
from pointops.io.scans.file import ScanFile

_READERS = {
    ".obj": obj.read,
    ".gltf": gltf.read,
    ".glb": gltf.read,
    ".las": las.read,
    ".laz": las.read,
}


def read_scan(
    path: str | os.PathLike[str],
    columns: int | None = None,
    *,
    color_space: str | None = None,
    mapped: bool = False,
) -> ScanFile:
    """`columns` and `mapped` are as for `read_cloud`. `color_space` overrules the format's."""
    path = Path(path)
    with reading(path):
        suffix = check_supported(path)
        if suffix in _READERS:
            return _READERS[suffix](path, color_space)
        scan = tables.read(path, columns, mapped)
        return replace(scan, color_space=color_space or scan.color_space)


def files_of_scan(path: str | os.PathLike[str]) -> list[Path]:
    """The other files that a scan names: materials, buffers and images."""
    path = Path(path)
    listers = {".obj": obj.attachments, ".gltf": gltf.attachments, ".glb": gltf.attachments}
    with reading(path):
        return listers[path.suffix.lower()](path) if path.suffix.lower() in listers else []
