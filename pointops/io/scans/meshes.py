"""A mesh's colours as points: those of its vertices, and those of its textures."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_point_count
from pointops.io.scans.file import Files, Paint, ScanFile

_FAR_FROM_ORIGIN = 100  # times a mesh's size, where float32 would blur its detail


class Points(NamedTuple):
    xyz: np.ndarray
    normals: np.ndarray
    linear: np.ndarray


def triangles_of(sizes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Fans, from each polygon's number of corners and all their values in a row."""
    counts = np.maximum(sizes.astype(np.int64) - 2, 0)
    firsts = np.repeat(np.cumsum(sizes, dtype=np.int64) - sizes, counts)
    seconds = firsts + 1 + places_in_runs(counts)
    return corners[np.stack([firsts, seconds, seconds + 1], 1)]


def places_in_runs(lengths: np.ndarray) -> np.ndarray:
    """0, 1, ... within each run."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def checked(indices: np.ndarray, count: int) -> np.ndarray:
    if indices.size and not (indices.min() >= 0 and indices.max() < count):
        raise InputError("damaged: a face names a vertex that does not exist")
    return indices.astype(np.int64, copy=False)


def face_normals(corners: np.ndarray) -> np.ndarray:
    """Of (F, 3, 3) corners, counter-clockwise from the front. Their length is twice the area."""
    return np.nan_to_num(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))


def vertex_normals(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Zero for a vertex of no face."""
    faces = checked(faces, len(xyz))
    axes = np.repeat(face_normals(xyz[faces].astype(np.float64)), 3, 0).T
    return unit(np.stack([np.bincount(faces.ravel(), axis, len(xyz)) for axis in axes], 1))


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.nan_to_num(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype("f4")


def position_type(xyz: np.ndarray) -> type:
    finite = xyz[np.isfinite(xyz).all(1)]
    is_far = len(finite) and np.abs(finite).max() > _FAR_FROM_ORIGIN * np.ptp(finite, axis=0).max()
    return np.float64 if is_far else np.float32


def mesh_file(
    path: Path,
    triangles: int,
    groups: list[Points],
    encode: Callable[[str, list[Paint]], Files],
    up: str | None,
) -> ScanFile:
    """`encode` gets each group's new colours."""
    if not groups:
        raise InputError("has neither a texture nor vertex colours")
    ends = np.cumsum([len(group.xyz) for group in groups])
    check_point_count(int(ends[-1]), room_for=int(ends[-1]))
    xyz, normals, linear = (
        groups[0] if len(groups) == 1 else map(np.concatenate, zip(*groups, strict=True))
    )

    def by_group(name: str, paint: Paint) -> Files:
        return encode(name, [paint._replace(linear=x) for x in np.split(paint.linear, ends[:-1])])

    kind = f"mesh of {triangles:,} triangles" if triangles else "cloud"
    return ScanFile(path, kind, xyz, linear, by_group, normals, up=up, color_space="linear")
