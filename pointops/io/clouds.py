"""Point clouds: PLY, PCD and headerless float32 rows."""

import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io import pcd, ply, records
from pointops.io.faults import check_point_count, reading

SCAN_SUFFIXES = (".obj", ".gltf", ".glb", ".las", ".laz")
_UNSUPPORTED = (
    *(".xyz", ".pts", ".ptx", ".e57", ".drc", ".splat", ".ksplat", ".spz", ".sog"),
    *(".stl", ".off", ".fbx", ".dae", ".3ds", ".3mf", ".usd", ".usda", ".usdc", ".usdz", ".blend"),
)
CLOUD_SUFFIXES = (".ply", ".pcd", ".bin", *SCAN_SUFFIXES, *_UNSUPPORTED)
_PART = 1 << 20  # points that are examined at a time
_PLY_COLORS = (["red", "green", "blue"], ["diffuse_red", "diffuse_green", "diffuse_blue"], [*"rgb"])
_PLY_VIEWPOINT = ["view_px", "view_py", "view_pz"]  # in the element `camera`, as PCL writes it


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
    with open(path, "rb") as file, reading(path):
        if check_supported(path) in SCAN_SUFFIXES:
            raise InputError("read_cloud takes PLY, PCD and .bin; read this format with read_scan")
        if Path(path).suffix.lower() == ".bin":
            return of_rows(file, columns, mapped)
        return (
            of_ply(ply.read(file, mapped), mapped) if ply.starts(file) else of_pcd(pcd.read(file))
        )


def check_supported(path: str | os.PathLike[str]) -> str:
    """Returns its suffix."""
    if (suffix := Path(path).suffix.lower()) in _UNSUPPORTED:
        raise InputError(f"{suffix} is unsupported; convert it to PLY, LAS, OBJ or glTF")
    return suffix


def of_rows(file: BinaryIO, columns: int | None, mapped: bool) -> CloudData:
    if columns is None or columns < 3:
        raise InputError(
            "has no header; give its float32 values a point with --columns "
            "(4 for KITTI, 6 for xyz and RGB)"
        )
    count, rest = divmod(records.bytes_left(file), 4 * columns)
    if rest:
        raise InputError(f"cut short, or not rows of {columns} float32 values")
    check_point_count(count, room_for=count)
    rows = records.read_binary(file, np.dtype("<f4"), count * columns, mapped).reshape(-1, columns)
    return CloudData(rows[:, :3], _as_color(rows[:, 3:]) if columns == 6 else None, None)


def of_ply(file: ply.PlyFile, mapped: bool) -> CloudData:
    elements = file.tables
    if "vertex" not in elements:
        raise InputError("has no vertices, or has lists among them")
    rows, rgb, viewpoint = elements["vertex"], None, None
    if names := color_names(rows):
        rgb = _as_color(columns_of(rows, names, mapped))
    if "camera" in elements and has(elements["camera"], _PLY_VIEWPOINT):
        viewpoint = columns_of(elements["camera"], _PLY_VIEWPOINT)[0]
    return CloudData(_positions(rows, mapped), rgb, viewpoint)


def of_pcd(file: pcd.PcdFile) -> CloudData:
    rows, viewpoint, rgb = file.rows, file.viewpoint, None
    if name := packed_color_name(rows):
        if rows.dtype[name].itemsize != 4:
            raise InputError(f"its field {name} must have 4 bytes")
        bgra = np.ascontiguousarray(rows[name]).view(np.uint8).reshape(-1, 4)
        rgb = bgra[:, [2, 1, 0]].copy()
    return CloudData(_positions(rows), rgb, viewpoint)


def color_names(rows: np.ndarray) -> list[str]:
    return next((names for names in _PLY_COLORS if has(rows, names)), [])


def packed_color_name(rows: np.ndarray) -> str:
    return next((name for name in ("rgb", "rgba") if has(rows, [name])), "")


def has(rows: np.ndarray, names: list[str]) -> bool:
    return set(names) <= set(rows.dtype.names or ())


def columns_of(rows: np.ndarray, names: list[str], mapped: bool = False) -> np.ndarray:
    if not mapped:
        values = np.stack([rows[name] for name in names], 1)
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    from numpy.lib.recfunctions import structured_to_unstructured

    return structured_to_unstructured(rows[names])  # a view, if they are alike and evenly spaced


def _positions(rows: np.ndarray, mapped: bool = False) -> np.ndarray:
    if not has(rows, ["x", "y", "z"]):
        raise InputError("its points lack x, y or z")
    xyz = columns_of(rows, ["x", "y", "z"], mapped)
    return xyz if xyz.dtype.kind == "f" else xyz.astype(np.float64)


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
