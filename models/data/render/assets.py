"""Meshes, pictures and environment maps from a user's folder, to vary the scenes with."""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import open3d

import pointops.io
from pointops import InputError
from pointops.models.base.color import read_linear

_PICTURE_SIDE = 384
ENVIRONMENT_SIZE = (16, 8)  # diffuse surfaces cannot tell a finer one apart


class Assets(NamedTuple):
    meshes: tuple[Path, ...] = ()
    pictures: tuple[Path, ...] = ()
    environments: tuple[Path, ...] = ()
    furniture: tuple[Path, ...] = ()  # Sweet Home 3D's libraries
    scans: tuple[Path, ...] = ()  # MuJoCo's meshes, each with a picture of the same name


@functools.cache
def find_assets(folder: Path | None) -> Assets:
    """A file's extension says what it is, at any depth below the folder."""
    if folder is None:
        return Assets()
    files = sorted(folder.rglob("[!.]*"))
    kinds = [(".obj", ".ply", ".stl", ".off"), (".png", ".jpg", ".jpeg"), (".hdr",)]
    kinds += [(".sh3f",), (".msh",)]
    found = Assets(*(tuple(f for f in files if f.suffix.lower() in kind) for kind in kinds))
    if not any(found):
        raise InputError(f"{folder}: no meshes, pictures or .hdr environment maps in it")
    return found


@functools.lru_cache(64)
def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and triangles."""
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        mesh = open3d.io.read_triangle_mesh(path).remove_duplicated_vertices()
    if not mesh.has_triangles():
        raise InputError(f"{path}: damaged, or has no triangles")
    return np.array(mesh.vertices), np.array(mesh.triangles)


@functools.lru_cache(256)
def read_picture(path: Path) -> np.ndarray:
    return cv2.resize(
        read_linear(path, is_srgb=True), (_PICTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA
    )


@functools.lru_cache(256)
def read_environment(path: Path) -> np.ndarray:
    """Radiance by latitude, from the zenith down, and longitude."""
    radiance = pointops.io.read_image(path).rgb
    return cv2.resize(radiance, ENVIRONMENT_SIZE, interpolation=cv2.INTER_AREA)
