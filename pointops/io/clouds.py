"""Point clouds: PLY, PCD and headerless float32 rows."""

import io
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io import ply
from pointops.io.faults import blamed_on

MAX_POINTS = 1_000_000_000
# The last are listed so that they are declined as clouds.
CLOUD_SUFFIXES = (".ply", ".pcd", ".bin", ".xyz", ".pts", ".las", ".laz", ".e57", ".obj")
_LONGEST_HEADER = 1 << 16
_PART = 1 << 20  # points that are examined at a time
_LZF_RATIO = 90  # its longest run takes 3 bytes for 264
_PLY_COLORS = (["red", "green", "blue"], ["diffuse_red", "diffuse_green", "diffuse_blue"], [*"rgb"])


class CloudData(NamedTuple):
    xyz: np.ndarray  # (N, 3) float32 or float64, in the file's order, with any NaN rows
    rgb: np.ndarray | None  # (N, 3) uint8, uint16 or float
    viewpoint: np.ndarray | None


def read_cloud(
    path: str | os.PathLike[str], columns: int | None = None, *, mapped: bool = False
) -> CloudData:
    """A .bin file needs its number of `columns`: xyz first, and then RGB if there are six.

    With `mapped`, the arrays of a .bin or binary PLY file are read-only views of the file itself.
    """
    path = Path(path)
    with path.open("rb") as file:
        header = file.read(_LONGEST_HEADER)
    if path.suffix.lower() == ".bin":
        return _read_rows(path, columns, mapped)
    is_ply = header.startswith(b"ply")
    claim = re.search(rb"(?m)^(?:element +vertex|POINTS) +(\d{1,30})", header)
    if not claim:
        raise InputError(f"{path}: damaged, or not a PLY or PCD file")
    count = int(claim[1])
    _require_plausible(path, count, _LZF_RATIO if b"DATA binary_compressed" in header else 1)
    with blamed_on(path, "damaged, cut short or without x, y, z"):
        cloud = (
            _read_ply(path, header, mapped) if is_ply else _read_pcd(path, b"DATA ascii" in header)
        )
    if cloud.xyz.shape != (count, 3):
        raise InputError(f"{path}: cut short, with {len(cloud.xyz):,} of its {count:,} points")
    return cloud


def _require_plausible(path: Path, count: int, compression: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{path}: claims {count:,} points, above the limit of {MAX_POINTS:,}")
    if count == 0:
        raise InputError(f"{path}: has no points")
    if 3 * count > compression * path.stat().st_size:
        raise InputError(f"{path}: cut short; it is too small for its {count:,} points")


def _read_rows(path: Path, columns: int | None, mapped: bool) -> CloudData:
    if columns is None or columns < 3:
        raise InputError(
            f"{path}: has no header; give its float32 values a point with --columns "
            "(4 for KITTI, 6 for xyz and RGB)"
        )
    count, rest = divmod(path.stat().st_size, 4 * columns)
    if rest:
        raise InputError(f"{path}: cut short, or not rows of {columns} float32 values")
    _require_plausible(path, count, 1)
    with path.open("rb") as file:
        rows = ply.read_records(file, np.dtype("<f4"), count * columns, mapped).reshape(-1, columns)
    return CloudData(rows[:, :3], _as_color(rows[:, 3:]) if columns == 6 else None, None)


def _read_ply(path: Path, header: bytes, mapped: bool) -> CloudData:
    elements = ply.read_elements(path, header, mapped)
    rows, viewpoint = elements["vertex"], None
    colors = [names for names in _PLY_COLORS if set(names) <= set(rows.dtype.names or ())]
    if "view_px" in (elements.get("camera", rows).dtype.names or ()):  # as PCL writes it
        viewpoint = _columns(elements["camera"], ["view_px", "view_py", "view_pz"])[0]
    rgb = _as_color(_columns(rows, colors[0], mapped)) if colors else None
    return CloudData(_positions(rows, mapped), rgb, viewpoint)


def _read_pcd(path: Path, is_text: bool) -> CloudData:
    import pypcd4

    data = re.sub(rb"(?m)^VERSION.*\n", b"", path.read_bytes(), count=1)  # 0.5 reads like 0.7
    if is_text:  # the library wants single spaces
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    cloud = pypcd4.PointCloud.from_fileobj(io.BytesIO(data))  # type: ignore[arg-type]
    rows, rgb = np.atleast_1d(cloud.pc_data), None
    for name in {"rgb", "rgba"} & set(cloud.fields):  # B, G, R, A in the bytes of one number
        packed = np.ascontiguousarray(rows[name])
        if is_text and packed.dtype.kind == "f" and (packed >= 1).any():
            packed = packed.astype(np.uint32)  # the number itself, and not its bits
        rgb = packed.view(np.uint8).reshape(len(rows), 4)[:, 2::-1].copy()
    return CloudData(_positions(rows), rgb, np.array(cloud.metadata.viewpoint[:3]))


def _columns(rows: Any, names: list[str], mapped: bool = False) -> np.ndarray:
    if not mapped:
        values = np.stack([np.ravel(rows[name]) for name in names], 1)
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    from numpy.lib.recfunctions import structured_to_unstructured

    return structured_to_unstructured(rows[names])  # a view, if they are alike and evenly spaced


def _positions(rows: Any, mapped: bool = False) -> np.ndarray:
    xyz = _columns(rows, list("xyz"), mapped)
    return xyz if xyz.dtype.kind == "f" and xyz.itemsize >= 4 else xyz.astype(np.float64)


def _as_color(values: np.ndarray) -> np.ndarray:
    """Whole numbers up to 255 are 8-bit colour, whatever type holds them."""
    parts = np.array_split(values, len(values) // _PART + 1)
    if values.dtype == np.uint8 or not all((part == part.round()).all() for part in parts):
        return values
    if values.min() >= 0 and 1 < values.max() <= 255:
        return values.astype(np.uint8)
    if values.dtype.kind == "u" and values.itemsize > 2:
        return values / np.iinfo(values.dtype).max
    return values.astype(np.float32) if values.dtype.kind == "i" else values
