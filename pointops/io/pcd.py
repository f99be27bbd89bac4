"""PCL's PCD files, as NumPy records."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io import records
from pointops.io.faults import check_point_count, declined_as

_TYPES = {(kind, str(size)): f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}
_TYPES |= {("F", "4"): "<f4", ("F", "8"): "<f8"}
_MOST_VALUES = 1 << 16  # of one point; PCL's longest descriptors have about 2,000
_LZF_RATIO = 90  # its longest run takes 3 bytes for 264
_DAMAGED = "damaged PCD header"


class PcdFile(NamedTuple):
    rows: np.ndarray  # a field `rgb` or `rgba` has B, G, R, A in its bytes
    viewpoint: np.ndarray
    header: bytes  # without its last line, which names the encoding


def read(file: BinaryIO) -> PcdFile:
    start = file.read(records.LONGEST_HEADER)
    last_line = re.search(rb"(?m)^DATA[ \t]+\w.*\n", start)
    if not last_line:
        raise InputError("damaged, or not a PLY or PCD file")
    file.seek(last_line.end())
    lines = (line.split() for line in start[: last_line.end()].decode("latin-1").split("\n"))
    header = {words[0].upper(): words[1:] for words in lines if len(words) > 1}
    with declined_as(_DAMAGED):
        count = int(header["POINTS"][0])
        x, y, z = map(float, header.get("VIEWPOINT", ["0"] * 3)[:3])
    dtype, encoding = _record_type(header), header["DATA"][0]

    most_bytes = records.bytes_left(file) * (_LZF_RATIO if encoding == "binary_compressed" else 1)
    check_point_count(count, most_bytes // 3)
    if encoding == "ascii":
        rows = records.read_text(file, dtype, count + 1)  # one too many shows a wrong count
        _restore_packed_colors(rows)
    elif encoding == "binary":
        rows = records.read_binary(file, dtype, count, mapped=False)
    elif encoding == "binary_compressed":
        rows = _read_compressed(file, dtype, count)
    else:
        raise InputError(f"{_DAMAGED}: its DATA is not ascii, binary or binary_compressed")
    if len(rows) != count:
        raise InputError(f"cut short or damaged: it does not have its {count:,} points")
    return PcdFile(rows, np.array([x, y, z]), start[: last_line.start()])


def _record_type(header: dict[str, list[str]]) -> np.dtype:
    """Padding and fields of several values get names that no field can have."""
    with declined_as(_DAMAGED):
        names = header["FIELDS"]
        types = [_TYPES[pair] for pair in zip(header["TYPE"], header["SIZE"], strict=True)]
        counts = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
    if not len(names) == len(types) == len(counts) or min(counts) < 0 or max(counts) == 0:
        raise InputError(f"{_DAMAGED}: its FIELDS, SIZE, TYPE and COUNT do not agree")
    if sum(counts) > _MOST_VALUES:
        raise InputError(f"claims more than the limit of {_MOST_VALUES:,} values a point")
    fields: dict[str, object] = {}
    for index, (name, code, count) in enumerate(zip(names, types, counts, strict=True)):
        if count == 1 and name not in fields:
            fields[name] = code
        elif count > 0:
            fields[f"field {index}"] = (code, (count,))
    return np.dtype(list(fields.items()))


def _read_compressed(file: BinaryIO, dtype: np.dtype, count: int) -> np.ndarray:
    """Two sizes, and then LZF of one field after another."""
    import imagecodecs

    packed_size, size = (int.from_bytes(file.read(4), "little") for _ in range(2))
    if packed_size > records.bytes_left(file):
        raise InputError("cut short")
    if not count * dtype.itemsize <= size <= _LZF_RATIO * packed_size:
        raise InputError("damaged: the size of its data is not that of its points")
    with declined_as("damaged compressed data"):
        data = imagecodecs.lzf_decode(file.read(packed_size), out=size)
    if len(data) != size:
        raise InputError("damaged compressed data")
    rows, offset = np.empty(count, dtype), 0
    for name in dtype.names or ():
        rows[name] = np.frombuffer(data, dtype[name], count, offset)
        offset += count * dtype[name].itemsize
    return rows


def _restore_packed_colors(rows: np.ndarray) -> None:
    """Some writers print a float colour as the whole number that its bits spell."""
    for name in {"rgb", "rgba"} & set(rows.dtype.names or ()):
        if rows.dtype[name] == np.float32 and (rows[name] >= 1).any():
            rows[name] = rows[name].astype(np.uint32).view(np.float32)
