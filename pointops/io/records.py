"""Tables of numbers in a file, as NumPy records. A cut file gives as many as it has."""

import itertools
import math
import os
from typing import BinaryIO

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import declined_as

LONGEST_HEADER = 1 << 16


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def read_binary(file: BinaryIO, dtype: np.dtype, count: int, mapped: bool) -> np.ndarray:
    start = file.tell()
    count = min(count, bytes_left(file) // dtype.itemsize)
    if not mapped or count == 0:
        return np.fromfile(file, dtype, count)
    records = np.memmap(file, dtype, "r", start, count)
    file.seek(start + count * dtype.itemsize)
    return np.asarray(records)


def read_text(file: BinaryIO, dtype: np.dtype, count: int) -> np.ndarray:
    """One record a line."""
    filled_lines = filter(str.strip, (line.decode("latin-1") for line in file))
    lines = itertools.islice(filled_lines, count)
    if (first := next(lines, None)) is None:
        return np.empty(0, dtype)
    with declined_as("damaged or cut short: its lines are not rows of numbers of one length"):
        table = np.loadtxt(itertools.chain([first], lines), np.float64, comments=None, ndmin=2)
    widths = {name: math.prod(dtype[name].shape) for name in dtype.names or ()}
    if table.shape[1] != sum(widths.values()):
        raise InputError(f"has {table.shape[1]} numbers a line, not {sum(widths.values())}")
    records, column = np.empty(len(table), dtype), 0
    for name, width in widths.items():
        values = table[:, column : column + width].reshape(records[name].shape)
        records[name] = values
        if dtype[name].kind in "iu" and not np.array_equal(records[name], values):
            raise InputError(f"damaged: {name!r} has values that do not fit in {dtype[name]}")
        column += width
    return records
