"""PLY, PCD and headerless files, whose points are the rows of a table."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pointops.errors import InputError
from pointops.io import clouds, pcd, ply
from pointops.io.scans import splats
from pointops.io.scans.file import Files, Paint, ScanFile, bytes_of, parts_of
from pointops.io.scans.meshes import triangles_of, vertex_normals

_NORMALS = (["nx", "ny", "nz"], ["normal_x", "normal_y", "normal_z"])


def read(path: Path, columns: int | None, mapped: bool) -> ScanFile:
    with open(path, "rb") as file:
        if path.suffix.lower() == ".bin":
            xyz, rgb, _ = clouds.of_rows(file, columns, mapped)
            return ScanFile(path, "cloud", xyz, rgb, None)
        if ply.starts(file):
            return _of_ply(path, ply.read(file, mapped, with_faces=True), mapped)
        found = pcd.read(file)
    xyz, rgb, _ = clouds.of_pcd(found)
    # PCL writes the origin for a cloud that has no viewpoint, too.
    viewpoint = found.viewpoint if found.viewpoint.any() else None
    normals = _normals(found.rows, False)
    encode = None if rgb is None else partial(_pcd_files, found)
    return ScanFile(path, "cloud", xyz, rgb, encode, normals, viewpoint=viewpoint)


def _normals(rows: np.ndarray, mapped: bool) -> np.ndarray | None:
    """Some writers give every cloud normals of zero."""
    names = next((names for names in _NORMALS if clouds.has(rows, names)), None)
    if names is None or not any(rows[name].any() for name in names):
        return None
    return clouds.columns_of(rows, names, mapped)


def _of_ply(path: Path, file: ply.PlyFile, mapped: bool) -> ScanFile:
    if "chunk" in file.tables and clouds.has(
        file.tables.get("vertex", np.empty(0)), ["packed_color"]
    ):
        raise InputError("compressed splats are unsupported; export a plain PLY")
    xyz, rgb, viewpoint = clouds.of_ply(file, mapped)
    rows = file.tables["vertex"]
    if viewpoint is not None and not viewpoint.any():
        viewpoint = None
    scan = ScanFile(path, "cloud", xyz, rgb, None, viewpoint=viewpoint)
    scan = replace(scan, with_floats=partial(_rewritten, path, file))
    if splats.are_in(rows):
        scan = replace(scan, kind="splats", rgb=splats.colors(rows), color_space="srgb")
        encode = partial(_splat_files, path, file)
        return replace(scan, encode=encode, normals=splats.shortest_axes(rows), have_signs=False)
    if rgb is None and b"texturefile" in file.header.lower():
        raise InputError("PLY with a texture is unsupported; convert it to OBJ or glTF")
    normals = _normals(rows, mapped)
    if rgb is not None:
        scan = replace(scan, encode=partial(_ply_files, path, file, rgb.dtype, normals is not None))
    if file.faces is not None and len(faces := triangles_of(*file.faces)):
        scan = replace(scan, kind=f"mesh of {len(faces):,} triangles")
        normals = vertex_normals(xyz, faces) if normals is None else normals
    return replace(scan, normals=normals)


def _splat_files(path: Path, file: ply.PlyFile, name: str, paint: Paint) -> Files:
    """Their viewers expect certain properties, so none is added."""

    def repaint(records: np.ndarray, part: slice) -> None:
        splats.repaint(records, paint.levels(part))

    return {name: _rewritten(path, file, {}, repaint)}


def _ply_files(
    path: Path, file: ply.PlyFile, read_as: np.dtype, has_normals: bool, name: str, paint: Paint
) -> Files:
    def repaint(records: np.ndarray, part: slice) -> None:
        names = clouds.color_names(records)
        present = np.isfinite(records["x"]) & np.isfinite(records["y"]) & np.isfinite(records["z"])
        levels = paint.levels(part, _full_level(read_as, records.dtype[names[0]]))
        for key, values in zip(names, levels.T, strict=True):
            records[key] = np.where(present, values, records[key])

    added = {key: x for key, x in paint.added.items() if key != "nx_ny_nz" or not has_normals}
    return {name: _rewritten(path, file, added, repaint)}


def _rewritten(
    path: Path,
    file: ply.PlyFile,
    groups: Mapping[str, np.ndarray],
    repaint: Callable[[np.ndarray, slice], None] = lambda records, part: None,
) -> Iterator[bytes]:
    """The file with some properties set or added. All but its vertices is copied as it is."""
    rows, columns = file.tables["vertex"], ply.named_columns(groups)
    old = rows.dtype.names or ()
    new = [key for key in columns if key not in old]
    order = rows.dtype["x"].str[0].replace("|", "<")
    dtype = np.dtype(rows.dtype.descr + [(key, f"{order}f4") for key in new])
    start, end = file.vertex_span
    yield ply.with_vertex_floats(file.header, new)
    with open(path, "rb") as source:
        yield source.read(start)[len(file.header) :]
    for part in parts_of(rows):
        records = np.empty(len(rows[part]), dtype)
        for key in dtype.names or ():
            records[key] = columns[key][part] if key in columns else rows[key][part]
        repaint(records, part)
        yield _as_text(records) if file.is_text else records.tobytes()
    yield from bytes_of(path, end)


def _full_level(read_as: np.dtype, stored_as: np.dtype) -> float:
    """The stored value of white."""
    if read_as.kind == "u":
        return np.iinfo(read_as).max
    return np.iinfo(stored_as).max if stored_as.kind == "u" else 1


def _as_text(records: np.ndarray) -> bytes:
    """With enough digits to give each value back."""
    formats = {"f4": "%.9g", "f8": "%.17g"}
    text = io.BytesIO()
    np.savetxt(text, records, [formats.get(field[1][1:], "%d") for field in records.dtype.descr])
    return text.getvalue()


def _pcd_files(file: pcd.PcdFile, name: str, paint: Paint) -> Files:
    """The data is binary, whatever it was."""
    field = clouds.packed_color_name(file.rows)

    def pieces() -> Iterator[bytes]:
        yield file.header + b"DATA binary\n"
        for part in parts_of(file.rows):
            records = file.rows[part].copy()
            bgra = np.ascontiguousarray(records[field]).view(np.uint8).reshape(-1, 4)
            bgra[:, 2::-1] = paint.levels(part, 255)
            records[field] = bgra.view(records.dtype[field])[:, 0]
            yield records.tobytes()

    return {name: pieces()}
