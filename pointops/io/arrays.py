"""Images that are a short header and then plain numbers: NPY, PFM and Sintel's DPT."""

import math
import re
from typing import BinaryIO

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_image_size
from pointops.io.records import bytes_left

NPY_MAGIC, DPT_MAGIC, PFM_MAGIC = b"\x93NUMPY", b"PIEH", (b"PF", b"Pf")
_PFM_HEADER = re.compile(rb"P([Ff])\s+(\d{1,10})\s+(\d{1,10})\s+(-?)\+?[\d.][-+\d.eE]* *(\r\n|\s)")
_NPY_TYPE = re.compile(rb"'descr': *'([<>|=]?(?:b1|[iu][1248]|f[248]))'")
_NPY_ORDER = re.compile(rb"'fortran_order': *(True|False)")
_NPY_SHAPE = re.compile(rb"'shape': *\(([\dL, ]{0,100})\)")


def read_npy(file: BinaryIO) -> np.ndarray:
    """np.load would parse the header as Python, which warns of what it finds in a damaged one."""
    is_version_1 = file.read(8)[6:7] == b"\1"
    length = int.from_bytes(file.read(2 if is_version_1 else 4), "little")
    header = file.read(min(length, bytes_left(file))).replace(b'"', b"'")
    kind, order, sides = (entry.search(header) for entry in (_NPY_TYPE, _NPY_ORDER, _NPY_SHAPE))
    if not (kind and order and sides):
        raise InputError("damaged, or holds Python objects or records in place of numbers")
    shape = tuple(map(int, re.findall(rb"\d+", sides[1])))
    while _has_batch_axis(shape):
        shape = shape[1:]
    if len(shape) not in (2, 3) or math.prod(shape[2:]) not in (1, 2, 3, 4):
        raise InputError(f"expected numbers shaped (H, W) or (H, W, channels), got {shape}")
    values = _read_numbers(file, kind[1].decode(), shape)
    return np.atleast_3d(values.reshape(shape, order="F" if order[1] == b"True" else "C"))


def _has_batch_axis(shape: tuple[int, ...]) -> bool:
    """(1, H, W) has one, unless W is so small that it counts channels."""
    return shape[:1] == (1,) and (len(shape) > 3 or (len(shape) == 3 and shape[2] > 4))


def read_pfm(file: BinaryIO) -> np.ndarray:
    """Rows run upwards. Of the header's scale only the sign counts, as writers do not apply it."""
    header = _PFM_HEADER.match(file.read(256))
    if not header:
        raise InputError("damaged PFM file")
    letter, width, height, minus, _ = header.groups()
    shape = int(height), int(width), 3 if letter == b"F" else 1
    file.seek(header.end())
    return _read_numbers(file, "<f4" if minus else ">f4", shape).reshape(shape)[::-1]


def read_dpt(file: BinaryIO) -> np.ndarray:
    """The magic, int32 width and height, then float32 rows."""
    header = file.read(12)
    width, height = (int.from_bytes(header[at : at + 4], "little") for at in (4, 8))
    if bytes_left(file) != 4 * width * height:
        raise InputError("damaged, or not a Sintel depth file")
    return _read_numbers(file, "<f4", (height, width)).reshape(height, width, 1)


def _read_numbers(file: BinaryIO, code: str, shape: tuple[int, ...]) -> np.ndarray:
    """Flat, and in the machine's byte order."""
    dtype = np.dtype(code)
    height, width, *channels = shape
    pixel_bytes = math.prod(channels) * dtype.itemsize
    check_image_size(width, height, room_for=bytes_left(file) // pixel_bytes)
    return np.fromfile(file, dtype, math.prod(shape)).astype(dtype.newbyteorder("="), copy=False)
