"""PLY's tables of numbers, as NumPy records, and its faces."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io import ply_lists, records
from pointops.io.faults import check_point_count

MAGIC = b"ply"
_DAMAGED = "damaged PLY header"
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_TYPES = {name: code for code, name in _NAMES.items()}
_TYPES |= {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}  # such as float32
_FACE_LISTS = ("vertex_indices", "vertex_index")


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[tuple[str, str]]  # type and name; a list's type is that of count and items


class PlyFile(NamedTuple):
    header: bytes
    is_text: bool
    tables: dict[str, np.ndarray]  # the elements that hold no lists
    vertex_span: tuple[int, int]  # in bytes
    faces: tuple[np.ndarray, np.ndarray] | None  # their sizes, and all their corners in a row


def starts(file: BinaryIO) -> bool:
    """Whether it is a PLY file. It stays at its start."""
    found = file.read(len(MAGIC)) == MAGIC
    file.seek(0)
    return found


def read(file: BinaryIO, mapped: bool, with_faces: bool = False) -> PlyFile:
    """Reading stops at the first list that is not needed."""
    header, encoding, elements = _read_header(file)
    tables, span, faces, order = {}, (0, 0), None, _BYTE_ORDERS[encoding]
    for name, length, properties in elements:
        if name == "vertex":
            check_point_count(length, records.bytes_left(file) // 3)
        if length == 0 or not properties:
            continue
        start = file.tell()
        if any(" " in kind for kind, _ in properties):
            wants_faces = with_faces and faces is None and any(x.name == "face" for x in elements)
            if name == "vertex" or ("vertex" in tables and not wants_faces):
                break
            types = [[_dtype(word, order) for word in kind.split()] for kind, _ in properties]
            wanted = next(
                (
                    i
                    for i, (kind, key) in enumerate(properties)
                    if " " in kind and key in _FACE_LISTS
                ),
                None,
            )
            lists = (ply_lists.read_text if encoding == "ascii" else ply_lists.read_binary)(
                file, types, length, wanted
            )
            faces = lists if name == "face" else faces
            continue
        dtype = _record_type(properties, order)
        if encoding == "ascii":
            tables[name] = records.read_text(file, dtype, length)
        else:
            tables[name] = records.read_binary(file, dtype, length, mapped)
        if len(tables[name]) < length:
            raise InputError(f"cut short, with {len(tables[name]):,} of {length:,} {name!r} rows")
        span = (start, file.tell()) if name == "vertex" else span
    return PlyFile(header, encoding == "ascii", tables, span, faces)


def with_vertex_floats(header: bytes, names: list[str]) -> bytes:
    """A header whose vertices have more properties, after their others."""
    lines = header.splitlines(keepends=True)
    first = next(i for i, line in enumerate(lines) if line.split()[:2] == [b"element", b"vertex"])
    ends = ([b"element"], [b"end_header"])
    end = next(i for i in range(first + 1, len(lines)) if lines[i].split()[:1] in ends)
    return b"".join(
        [*lines[:end], *(f"property float {x}\n".encode() for x in names), *lines[end:]]
    )


def _read_header(file: BinaryIO) -> tuple[bytes, str, list[_Element]]:
    """Leaves the file at its data."""
    start = file.read(records.LONGEST_HEADER)
    end = re.search(rb"\nend_header[ \r]*\n", start)
    if not end:
        raise InputError(f"{_DAMAGED}: it has no end")
    file.seek(end.end())
    encoding = ""
    elements: list[_Element] = []
    for line in start[: end.start()].decode("latin-1").split("\n"):
        match line.split():
            case ["format", word, *_]:
                encoding = word.lower()
            case ["element", name, length] if re.fullmatch(r"[0-9]{1,18}", length):
                elements.append(_Element(name, int(length), []))
            case ["property", "list", count, items, name, *_] if elements:
                elements[-1].properties.append((f"{count} {items}", name))
            case ["property", kind, name, *_] if elements:
                elements[-1].properties.append((kind, name))
            case ["element" | "property", *_]:
                raise InputError(f"{_DAMAGED}: cannot read {line[:40]!r}")
    if encoding not in _BYTE_ORDERS:
        raise InputError(f"{_DAMAGED}: its format is not one of {', '.join(_BYTE_ORDERS)}")
    return start[: end.end()], encoding, elements


def _record_type(properties: list[tuple[str, str]], byte_order: str) -> np.dtype:
    fields = {}
    for kind, name in properties:
        if name in fields:
            raise InputError(f"{_DAMAGED}: {name[:40]!r} is repeated")
        fields[name] = _dtype(kind, byte_order)
    return np.dtype(list(fields.items()))


def _dtype(kind: str, byte_order: str) -> np.dtype:
    if kind not in _TYPES:
        raise InputError(f"{_DAMAGED}: {kind[:40]!r} is an unknown type")
    return np.dtype(byte_order + _TYPES[kind])


def named_columns(groups: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: column
        for names, values in groups.items()
        for name, column in zip(names.split("_"), values.T, strict=True)
    }


def encode_ply(xyz: np.ndarray, **groups: np.ndarray) -> bytes:
    """Binary PLY. A group's name lists its properties, as in `nx_ny_nz=normals`."""
    return b"".join(encode_ply_parts(len(xyz), [{"x_y_z": xyz, **groups}]))


def encode_ply_parts(count: int, parts: Iterable[dict[str, np.ndarray]]) -> Iterator[bytes]:
    """The same in pieces, from parts of `count` points in all. Each has an `x_y_z` group."""
    for index, groups in enumerate(parts):
        columns = named_columns(groups)
        if index == 0:
            lines = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
            lines += [f"property {_NAMES[x.dtype.str[1:]]} {name}" for name, x in columns.items()]
            yield "\n".join([*lines, "end_header\n"]).encode()
        dtype = [(name, x.dtype) for name, x in columns.items()]
        yield np.rec.fromarrays(list(columns.values()), dtype).tobytes()
