"""PLY elements that hold lists, whose rows may differ in length.

A property is one type, or a list's two: that of its count and that of its items. Both readers pass
over the whole element, and return the `wanted` list's counts and items.
"""

import itertools
import struct
from typing import BinaryIO

import numpy as np

from pointops.errors import InputError
from pointops.io import records
from pointops.io.faults import declined_as

Types = list[list[np.dtype]]
Lists = tuple[np.ndarray, np.ndarray] | None
_DAMAGED = "damaged or cut short within its faces or other lists"


def read_binary(file: BinaryIO, types: Types, length: int, wanted: int | None) -> Lists:
    if length > records.bytes_left(file):
        raise InputError(_DAMAGED)
    start, data = file.tell(), memoryview(file.read())
    with declined_as(_DAMAGED):
        _, _, first = _walk(data, types, 1, None)
        # Nearly always every row is as long as the first.
        fields: list[tuple] = []
        for index, (kind, *items) in enumerate(types):
            fields.append((f"head {index}", kind))
            fields += [(f"items {index}", item, (first[index],)) for item in items]
        dtype = np.dtype(fields)
        rows = np.frombuffer(data, dtype, min(length, len(data) // dtype.itemsize))
        if len(rows) == length and all((rows[f"head {i}"] == n).all() for i, n in first.items()):
            end = rows.nbytes
            found = (
                None
                if wanted is None
                else (rows[f"head {wanted}"], rows[f"items {wanted}"].ravel())
            )
        else:
            end, found, _ = _walk(data, types, length, wanted)
    file.seek(start + end)
    return found


def _walk(
    data: memoryview, types: Types, length: int, wanted: int | None
) -> tuple[int, Lists, dict[int, int]]:
    """Where `length` rows end, their wanted list, and the last one's counts."""
    heads = [struct.Struct(kind.str[0].replace("|", "<") + kind.char) for kind, *_ in types]
    place, counts, pieces, last = 0, [], [], {}
    for _ in range(length):
        for index, (head, (_, *items)) in enumerate(zip(heads, types, strict=True)):
            [count], place = head.unpack_from(data, place), place + head.size
            if items:
                last[index], size = count, count * items[0].itemsize
                if not 0 <= size <= len(data) - place:
                    raise ValueError("a list passes the file's end")
                if index == wanted:
                    counts.append(count)
                    pieces.append(data[place : place + size].tobytes())
                place += size
    if wanted is None:
        return place, None, last
    return place, (np.array(counts), np.frombuffer(b"".join(pieces), types[wanted][1])), last


def read_text(file: BinaryIO, types: Types, length: int, wanted: int | None) -> Lists:
    """One row a line."""
    counts: list[int] = []
    items: list[int] = []
    with declined_as(_DAMAGED):
        for words in itertools.islice(filter(None, map(bytes.split, file)), length):
            place = 0
            for kinds in types[:wanted]:
                place += 1 + (int(words[place]) if len(kinds) > 1 else 0)
            counts.append(0 if wanted is None else int(words[place]))
            items += map(int, words[place + 1 : place + 1 + counts[-1]])
        if len(counts) < length or sum(counts) != len(items) or min(counts) < 0:
            raise ValueError("too few numbers")
        return None if wanted is None else (np.array(counts), np.array(items, np.int64))
