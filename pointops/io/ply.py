"""PLY's tables of numbers, as NumPy records. Faces and other lists are never read."""

import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io import records
from pointops.io.faults import check_point_count

MAGIC = b"ply"
_DAMAGED = "damaged PLY header"
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_TYPES = {name: code for code, name in _NAMES.items()}
_TYPES |= {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}  # such as float32


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[tuple[str, str]]  # type and name


def read_elements(file: BinaryIO, mapped: bool) -> dict[str, np.ndarray]:
    """The elements before the first that holds lists."""
    encoding, elements = _read_header(file)
    tables = {}
    for name, length, properties in elements:
        if name == "vertex":
            check_point_count(length, records.bytes_left(file) // 3)
        if length == 0 or not properties:
            continue
        if any(kind == "list" for kind, _ in properties):
            break
        dtype = _record_type(properties, _BYTE_ORDERS[encoding])
        if encoding == "ascii":
            tables[name] = records.read_text(file, dtype, length)
        else:
            tables[name] = records.read_binary(file, dtype, length, mapped)
        if len(tables[name]) < length:
            raise InputError(f"cut short, with {len(tables[name]):,} of {length:,} {name!r} rows")
    return tables


def _read_header(file: BinaryIO) -> tuple[str, list[_Element]]:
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
            case ["property", kind, name, *_] if elements:
                elements[-1].properties.append((kind, name))
            case ["element" | "property", *_]:
                raise InputError(f"{_DAMAGED}: cannot read {line[:40]!r}")
    if encoding not in _BYTE_ORDERS:
        raise InputError(f"{_DAMAGED}: its format is not one of {', '.join(_BYTE_ORDERS)}")
    return encoding, elements


def _record_type(properties: list[tuple[str, str]], byte_order: str) -> np.dtype:
    fields = {}
    for kind, name in properties:
        if kind not in _TYPES or name in fields:
            raise InputError(f"{_DAMAGED}: {name[:40]!r} is repeated, or of an unknown type")
        fields[name] = byte_order + _TYPES[kind]
    return np.dtype(list(fields.items()))


def encode_ply(xyz: np.ndarray, **groups: np.ndarray) -> bytes:
    """Binary PLY. A group's name lists its properties, as in `nx_ny_nz=normals`."""
    return b"".join(encode_ply_parts(len(xyz), [{"x_y_z": xyz, **groups}]))


def encode_ply_parts(count: int, parts: Iterable[dict[str, np.ndarray]]) -> Iterator[bytes]:
    """The same in pieces, from parts of `count` points in all. Each has an `x_y_z` group."""
    for index, groups in enumerate(parts):
        columns = {
            name: column
            for names, values in groups.items()
            for name, column in zip(names.split("_"), values.T, strict=True)
        }
        if index == 0:
            lines = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
            lines += [f"property {_NAMES[x.dtype.str[1:]]} {name}" for name, x in columns.items()]
            yield "\n".join([*lines, "end_header\n"]).encode()
        dtype = [(name, x.dtype) for name, x in columns.items()]
        yield np.rec.fromarrays(list(columns.values()), dtype).tobytes()
