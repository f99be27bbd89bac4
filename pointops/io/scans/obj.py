"""Wavefront OBJ, with textures or with colours after its vertices' positions."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pointops.color import decode_srgb
from pointops.errors import InputError
from pointops.io.faults import declined_as
from pointops.io.scans import attachments as attached
from pointops.io.scans.file import Files, Paint, ScanFile
from pointops.io.scans.meshes import (
    Points,
    checked,
    mesh_file,
    position_type,
    triangles_of,
    unit,
    vertex_normals,
)
from pointops.io.scans.mtl import Materials
from pointops.io.scans.texels import Triangles
from pointops.io.scans.textures import Texture

_LIBRARY = re.compile(rb"\n[ \t]*mtllib[ \t]+([^\n]*)")
_VERTEX = re.compile(rb"(\n[ \t]*v(?:[ \t]+[^\s#]+){3})((?:[ \t]+[^\s#]+){3})?")
_STATEMENT = re.compile(rb"\n[ \t]*(v[tn]?|f|usemtl)[ \t]+([^\n#]*)")
_DAMAGED = "damaged: it has lines that are not the numbers that they should be"
_LINES = 1 << 15  # of faces, that are parsed at a time
_KINDS = (b"v", b"vt", b"vn")


class _Faces(NamedTuple):
    material: bytes
    corners: np.ndarray  # (F, 3, 3) rows of v, vt and vn, or -1


def attachments(path: Path) -> list[Path]:
    return _materials(path, _text(path)).files()


def read(path: Path, color_space: str | None) -> ScanFile:
    text = _text(path)
    materials = _materials(path, text)
    lists, faces = _statements(text)
    del text
    if not lists[b"v"]:
        raise InputError("has no vertices, or is not an OBJ file")
    vertices, uv, given = (
        _table(lists.pop(kind), width) for kind, width in zip(_KINDS, (6, 2, 3), strict=True)
    )
    xyz: np.ndarray = vertices[:, :3].astype(position_type(vertices[:, :3]))
    triangles = np.concatenate([x.corners[..., 0] for x in faces] or [np.empty((0, 3), int)])
    normals, given = vertex_normals(xyz, triangles), unit(given)
    if not faces and len(given) == len(xyz):
        normals = given
    uv = np.nan_to_num(uv) * [1, -1] + [0, 1]

    uses: dict[Path, list[Triangles]] = defaultdict(list)
    for material, corners in faces:
        at, in_image, facing = np.moveaxis(corners[(corners[..., 1] >= 0).all(1)], 2, 0)
        if len(at) and (picture := materials.color_map(material)):
            own = given[checked(facing, len(given))] if (facing >= 0).all() else normals[at]
            placed = picture.placed(uv[checked(in_image, len(uv))])
            uses[picture.path].append(Triangles(xyz[at], own, placed, picture.wrap))
    textures = {file: Texture(file, own, color_space) for file, own in uses.items()}
    uses.clear()
    groups = [texture.points() for texture in textures.values()]
    colors, has_color = vertices[:, 3:], np.isfinite(vertices[:, 3:]).all(1)
    full = 255 if colors[has_color].max(initial=0) > 1.5 else 1
    # Beside a texture, vertex colours are an exporter's default or a tint.
    paints_vertices = has_color.any() and not textures
    if paints_vertices:
        levels = torch.from_numpy(colors[has_color] / full).float().clamp(0, 1)
        linear = levels if color_space == "linear" else decode_srgb(levels)
        groups = [Points(xyz[has_color], normals[has_color], linear.numpy())]
    if not groups and materials.missing:
        raise InputError(f"it needs {materials.missing[0][:200]!r}, which is not in its folder")

    def encode(name: str, paints: list[Paint]) -> Files:
        text, library = _text(path), attached.name_for(name, 0, ".mtl").replace("_0.mtl", ".mtl")
        baked = {
            file: (texture.suffix, texture.baked(paint))
            for (file, texture), paint in zip(textures.items(), paints, strict=False)
        }
        if paints_vertices:
            paint = paints[0]._replace(is_srgb=color_space != "linear")
            text = _with_colors(text, paint.levels(slice(None), full))
        names = iter([f"\nmtllib {library}".encode()])
        text = _LIBRARY.sub(lambda _: next(names, b"\n"), text) if materials.text else text
        return materials.copied(name, library, baked) | {name: memoryview(text)[1:]}

    return mesh_file(path, len(triangles), groups, encode, None)


def _text(path: Path) -> bytes:
    """With a line break before every line, and continued lines joined."""
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return b"\n" + text.replace(b"\r", b"\n").replace(b"\\\n", b" ")


def _materials(path: Path, text: bytes) -> Materials:
    return Materials(path.parent, _LIBRARY.findall(text))


def _statements(text: bytes) -> tuple[dict[bytes, list[bytes]], list[_Faces]]:
    """The lines of v, vt and vn, and the faces of each material."""
    lists: dict[bytes, list[bytes]] = {kind: [] for kind in _KINDS}
    runs: dict[bytes, tuple[list[bytes], list[tuple[int, ...]]]] = defaultdict(lambda: ([], []))
    material, counts = b"", None
    for match in _STATEMENT.finditer(text):
        kind, rest = match.groups()
        if kind == b"f":
            counts = counts or tuple(map(len, lists.values()))  # negative indices count from here
            lines, known = runs[material]
            lines.append(rest)
            known.append(counts)
        elif kind == b"usemtl":
            material = rest.strip()
        else:
            lists[kind].append(rest)
            counts = None
    return lists, [_Faces(name, _corners(*run)) for name, run in runs.items()]


def _corners(lines: list[bytes], known: list[tuple[int, ...]]) -> np.ndarray:
    sizes = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines))
    indices = np.concatenate(
        [_indices(lines[i : i + _LINES]) for i in range(0, len(lines), _LINES)]
    )
    if (indices < 0).any():
        indices = np.where(indices < 0, indices + np.repeat(known, sizes, 0) + 1, indices)
    return triangles_of(sizes, indices - 1)


def _indices(lines: list[bytes]) -> np.ndarray:
    """A row for each corner, with 0 for what it lacks."""
    corners = b" ".join(lines).replace(b"//", b"/0/").split()
    if len({corner.count(b"/") for corner in corners}) > 1:
        corners = [b"/".join([*corner.split(b"/"), b"0", b"0"][:3]) for corner in corners]
    indices = np.zeros((len(corners), 3), np.int32)
    if corners:
        with declined_as(_DAMAGED):
            table = np.loadtxt(corners, np.int32, delimiter="/", comments=None, ndmin=2)
            indices[:, : table.shape[1]] = table
    return indices


def _table(lines: list[bytes], width: int) -> np.ndarray:
    """The first numbers of each line, with NaN for those that it lacks."""
    table = np.full((len(lines), width), np.nan)
    counts = np.fromiter(map(len, map(bytes.split, lines)), np.int64, len(lines)).clip(max=width)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        with declined_as(_DAMAGED):
            own = [lines[row] for row in rows.tolist()]
            table[rows, :count] = np.loadtxt(own, usecols=range(count), comments=None, ndmin=2)
    return table


def _with_colors(text: bytes, levels: np.ndarray) -> bytes:
    colors = iter(levels.tolist())

    def recolored(match: re.Match[bytes]) -> bytes:
        if match[2] is None or not np.isfinite([float(x) for x in match[2].split()]).all():
            return match[0]
        return match[1] + b" %.6g %.6g %.6g" % tuple(next(colors))

    return _VERTEX.sub(recolored, text)
