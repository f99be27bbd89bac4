"""PLY's tables of numbers, as NumPy records. Faces and other lists are never read."""

import itertools
import re
from pathlib import Path
from typing import Literal

import numpy as np

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_NAMES = {code: name for name, code in _TYPES.items()}
_TYPES |= {np.dtype(code).name: code for code in (*_NAMES, "i8", "u8")}  # such as float32


def read_elements(path: Path, start: bytes) -> dict[str, np.ndarray]:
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
                count = min(count, path.stat().st_size // dtype.itemsize)
                elements[name] = np.fromfile(file, dtype.newbyteorder(order), count)
    return elements


def encode_ply(xyz: np.ndarray, **groups: np.ndarray) -> bytes:
    """Binary PLY. A group's name lists its properties, as in `nx_ny_nz=normals`."""
    columns = {
        name: column
        for names, values in {"x_y_z": xyz, **groups}.items()
        for name, column in zip(names.split("_"), values.T, strict=True)
    }
    rows = np.rec.fromarrays(
        list(columns.values()), [(name, x.dtype) for name, x in columns.items()]
    )
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(xyz)}"]
    lines += [f"property {_NAMES[x.dtype.str[1:]]} {name}" for name, x in columns.items()]
    return "\n".join([*lines, "end_header\n"]).encode() + rows.tobytes()
