"""PLY's tables of numbers, as NumPy records. Faces and other lists are never read."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_NAMES = {code: name for name, code in _TYPES.items()}
_TYPES |= {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}  # such as float32


def read_elements(path: Path, start: bytes, mapped: bool) -> dict[str, np.ndarray]:
    """The elements before the first that holds lists. `start` must reach past the header."""
    header = re.match(rb"(?s).*?\nend_header[ \r]*\n", start)
    if not header:
        raise ValueError("the header has no end")
    preamble, *parts = re.split(r"(?m)^element\s", header[0].decode("latin-1"))
    encoding = re.findall(r"(?m)^format\s+(\w+)", preamble)[0]
    order: Literal["<", ">"] = ">" if encoding == "binary_big_endian" else "<"
    elements = {}
    with path.open("rb") as file:
        file.seek(header.end())
        for part in parts:
            name, count = part.split()[0], int(part.split()[1])
            properties = re.findall(r"(?m)^property\s+(\w+)\s+(\S+)", part)
            if count == 0 or not properties:
                continue
            if any(kind == "list" for kind, _ in properties):
                break
            dtype = np.dtype([(key, _TYPES[kind]) for kind, key in properties])
            if encoding == "ascii":
                elements[name] = np.loadtxt(itertools.islice(file, count), dtype, ndmin=1)
            else:
                elements[name] = read_records(file, dtype.newbyteorder(order), count, mapped)
    return elements


def read_records(file: BinaryIO, dtype: np.dtype, count: int, mapped: bool) -> np.ndarray:
    """The next records of a file, or as many as it has left."""
    start = file.tell()
    count = min(count, (os.fstat(file.fileno()).st_size - start) // dtype.itemsize)
    if not mapped or count == 0:
        return np.fromfile(file, dtype, count)
    records = np.memmap(file, dtype, "r", start, count)
    file.seek(start + count * dtype.itemsize)
    return np.asarray(records)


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
