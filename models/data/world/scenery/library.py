"""Furniture, scans and photos from a user's folder of assets, sorted by their use."""

import collections
import dataclasses
import functools
import io
import re
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
import PIL.Image
import trimesh

import pointops.io
from pointops import InputError
from pointops.models.data.darkroom.colors import ALBEDO_RANGE
from pointops.models.data.darkroom.views import decode_albedo
from pointops.models.data.render.assets import Assets, find_assets
from pointops.models.data.render.shapes import Mesh
from pointops.models.data.world.scenery.materials import Material, pictured
from pointops.models.data.world.scenery.parts import Model, Part, standing, transformed

_PICTURE_SIDE = 384
_MODEL_PICTURE_SIDE = 256
_PUREST = 0.06  # no paint's weakest channel is a smaller share of its strongest
_LARGEST_MODEL = 3e6  # bytes of OBJ text, or about 40,000 triangles
# This artist's rooms are among the standard test scenes, so they are kept out of training.
_HELD_OUT_CREATOR = "Jay-Artist"
_SWATCHES = {  # words in a picture's name
    "wood": r"wood(?!_logs|_bump)|oak|beech\.|teak|madera|cherry|tileable|mohogany|top-light",
    "marble": r"marble|granite",
    "stone": r"rock|stone(?!s-baked)|granite|soil|ground\.|pebbles|gravel|asphalt|concrete|stucco",
    "brick": r"brick|cinder",
    "grass": r"grass|hedge|cypressleaves",
    "fabric": r"fabric|cloth-|denim|rug\.|carpet|wallpaper|checked|towel\.|sheettexture|leather",
    "print": r"newspaper|kalender|euros|flipper|fishes|dart_|beaujolais|iodo|rug\.|wallpaper",
}


class Piece(NamedTuple):
    """An entry of a Sweet Home 3D library."""

    archive: Path
    path: str
    size: tuple[float, ...]
    turn: tuple[float, ...]
    elevation: float  # of something that hangs on a wall


class Library(NamedTuple):
    assets: Assets
    pieces: dict[str, list[Piece]]  # by use
    swatches: dict[str, list[tuple[Path, str | None]]]  # files, or members of archives, by kind

    def swatch(self, rng: np.random.Generator, kind: str) -> np.ndarray | None:
        found = self.swatches.get(kind)
        if not found:
            return None
        picture = decode_albedo(_read_swatch(*found[rng.integers(len(found))]))
        return picture if kind == "print" else _evenly_lit(picture)

    def piece(self, rng: np.random.Generator, use: str) -> Model:
        """At its true size, or empty if there is none."""
        found = self.pieces.get(use)
        return _read_piece(found[rng.integers(len(found))]) if found else []

    def scan(self, rng: np.random.Generator) -> Model:
        scans = self.assets.scans
        return _read_scan(scans[rng.integers(len(scans))]) if scans else []

    def environment(self, rng: np.random.Generator) -> np.ndarray | None:
        maps = self.assets.environments
        return _read_environment(maps[rng.integers(len(maps))]) if maps else None


@functools.cache
def open_library(folder: Path | None) -> Library:
    assets = find_assets(folder)
    pieces: dict[str, list[Piece]] = collections.defaultdict(list)
    swatches: dict[str, list[tuple[Path, str | None]]] = collections.defaultdict(list)
    for path in assets.pictures:
        is_atlas = path.with_suffix(".msh") in assets.scans
        for kind in () if is_atlas else _kinds(path.name) or ["print"]:
            swatches[kind].append((path, None))
    for path in assets.furniture:
        try:
            catalog = _catalog(path)
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise InputError(f"{path}: not a Sweet Home 3D furniture library ({error})") from error
        for use, piece in catalog:
            pieces[use].append(piece)
            for member in _files_of(piece):
                for kind in _kinds(member) if member.endswith(".jpg") else ():
                    swatches[kind].append((path, member))
    return Library(assets, dict(pieces), dict(swatches))


def _evenly_lit(picture: np.ndarray) -> np.ndarray:
    """The broadest changes in a photo of a surface are those of its light, and are no albedo."""
    coarse = cv2.resize(picture, (6, 6), interpolation=cv2.INTER_AREA) + 1e-3
    gain = coarse.mean((0, 1)) / coarse
    return picture * cv2.resize(gain, picture.shape[1::-1])


def _kinds(name: str) -> list[str]:
    name = PurePosixPath(name).name.lower()
    return [kind for kind, words in _SWATCHES.items() if re.search(words, name)]


@functools.cache
def _archive(path: Path) -> zipfile.ZipFile:
    """In memory, since forked processes would share an open file's position."""
    return zipfile.ZipFile(io.BytesIO(path.read_bytes()))


def _files_of(piece: Piece) -> list[str]:
    folder = piece.path.removesuffix(PurePosixPath(piece.path).name)
    return [name for name in _archive(piece.archive).namelist() if name.startswith(folder)]


def _catalog(path: Path) -> list[tuple[str, Piece]]:
    """Its lines are KEY#NUMBER=VALUE, with lengths in centimetres."""
    archive = _archive(path)
    text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
    entries: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\s*$", text, re.MULTILINE):
        entries[number][key] = value
    found = []
    for entry in entries.values():
        piece = Piece(
            path,
            entry["model"].lstrip("/"),
            tuple(float(entry[side]) / 100 for side in ("width", "height", "depth")),
            tuple(map(float, entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split())),
            float(entry.get("elevation", 0)) / 100,
        )
        use = _use(entry["name"].lower(), entry["category"], piece)
        is_light = archive.getinfo(piece.path).file_size < _LARGEST_MODEL
        is_obj = piece.path.endswith(".obj")
        if use and is_light and is_obj and _HELD_OUT_CREATOR not in entry.get("creator", ""):
            found.append((use, piece))
    return found


def _use(name: str, category: str, piece: Piece) -> str | None:
    width, height, depth = piece.size
    if category == "Doors and windows":
        return "door" if name in ("door", "exterior door", "double door") else None
    if category in ("Characters", "Vehicles"):
        return {"Characters": "person", "Vehicles": "vehicle"}[category]
    if category == "Exterior":
        return "outdoor" if 0.2 < height < 2.6 and max(width, depth) < 3.5 else None
    if piece.elevation:
        is_flat = depth < 0.6 and not re.search("plug|switch|ceiling|pendant|hanging l", name)
        return "hanging" if is_flat else None
    if max(piece.size) < 0.55:
        return "small" if max(piece.size) > 0.07 else None
    if height > 2.4 or height < 0.15 or max(width, depth) > 3.2:
        return None
    if re.search(r"table$|desk$", name) and height < 1.1:
        return "table"
    if re.search("chair|stool|seat$", name):
        return "seat"
    return "extra" if category in ("Miscellaneous", "Lights") else category.lower()


def _levels(picture: PIL.Image.Image, side: int) -> np.ndarray:
    return cv2.resize(
        np.asarray(picture.convert("RGB")), (side, side), interpolation=cv2.INTER_AREA
    )


@functools.cache
def _read_swatch(path: Path, member: str | None) -> np.ndarray:
    source = io.BytesIO(_archive(path).read(member)) if member else path
    try:
        with PIL.Image.open(source) as picture:
            return _levels(picture, _PICTURE_SIDE)
    except OSError as error:
        raise InputError(f"{path}: damaged picture ({error})") from error


@functools.lru_cache(1024)
def _read_piece(piece: Piece) -> Model:
    archive = _archive(piece.archive)
    files = {PurePosixPath(name).name: archive.read(name) for name in _files_of(piece)}
    text = io.BytesIO(files[PurePosixPath(piece.path).name])
    loaded = trimesh.load_scene(text, "obj", resolver=files, process=False)
    meshes = [mesh for mesh in loaded.geometry.values() if isinstance(mesh, trimesh.Trimesh)]
    parts, opacities = zip(*map(_part, meshes), strict=True)
    model = standing(
        transformed(list(parts), np.reshape(piece.turn, (3, 3)), np.zeros(3)), piece.size
    )
    model = transformed(model, np.eye(3), [0, piece.elevation, 0])
    # Glass is left out, or is made opaque if there is nothing else.
    return [part for part, opacity in zip(model, opacities, strict=True) if opacity > 0.6] or model


def _part(mesh: trimesh.Trimesh) -> tuple[Part, float]:
    """And its opacity."""
    given = getattr(mesh.visual, "material", None)
    settings, uvs = getattr(given, "kwargs", {}), getattr(mesh.visual, "uv", None)
    image = getattr(given, "image", None)
    if image and uvs is not None and "kd" in settings:
        material = pictured(decode_albedo(_levels(image, _MODEL_PICTURE_SIDE)))
    else:
        # Some of these colours were meant as linear, and others as sRGB.
        ground = np.broadcast_to(settings.get("kd", 0.7), 3).astype(np.float32) ** 1.4
        ground = np.maximum(ground, _PUREST * ground.max())
        material = Material(ground.clip(2 * ALBEDO_RANGE[0], ALBEDO_RANGE[1]))
    if re.search("chrom|steel|metal|mirror|alumin|inox", str(getattr(given, "name", "")).lower()):
        material = dataclasses.replace(material, is_metal=True, roughness=0.15)
    shape = Mesh(np.array(mesh.vertices, np.float32), np.array(mesh.faces, np.int32))
    return Part(shape, material, uvs), float(np.ravel(settings.get("d", 1))[0])


@functools.cache
def _read_scan(path: Path) -> Model:
    """Four counts, and then the vertices, normals, texture coordinates and triangles. z is up."""
    try:
        words = np.fromfile(path, "<i4")
        ends = np.cumsum(words[:4] * [3, 3, 2, 3])
        vertices, _, uvs, triangles = np.split(words[4:], ends[:3])
        mesh = Mesh(
            vertices.view("<f4").reshape(-1, 3)[:, [1, 2, 0]], triangles.reshape(words[3], 3)
        )
        uvs = uvs.view("<f4").reshape(len(mesh.vertices), 2) * [1, -1]
    except ValueError as error:
        raise InputError(f"{path}: not a textured MuJoCo mesh") from error
    picture = decode_albedo(_read_swatch(path.with_suffix(".png"), None))
    return standing([Part(mesh, pictured(picture), uvs)])


@functools.cache
def _read_environment(path: Path) -> np.ndarray:
    """With a mean of 1 and its brightest spots cut, as scenes bring their own sun and lamps."""
    radiance = pointops.io.read_image(path).rgb.astype(np.float32)
    radiance = cv2.resize(radiance, (512, 256), interpolation=cv2.INTER_AREA) + 1e-6
    radiance = np.minimum(radiance, np.quantile(radiance, 0.98))
    return radiance / radiance.mean((0, 1))
