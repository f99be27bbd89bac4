"""PNG, through libpng. It gets no text or profile, as each of those could unpack to megabytes."""

import struct
from collections.abc import Iterator

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_image_size, declined_as

MAGIC = b"\x89PNG\r\n\x1a\n"
_DAMAGED = "damaged PNG file"
_AFFECT_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_MOST_PIXELS_A_BYTE = 8 * 1032  # of one bit each, at deflate's best ratio


def decode(data: bytes) -> tuple[np.ndarray, bytes]:
    """The pixels and the EXIF block."""
    import imagecodecs

    parts: list[bytes | memoryview] = [MAGIC]
    exif = b""
    for kind, chunk in _chunks(data):
        content = chunk[8:-4]
        if kind == b"IHDR":
            width, height = (int.from_bytes(content[at : at + 4], "big") for at in (0, 4))
            check_image_size(width, height, room_for=_MOST_PIXELS_A_BYTE * len(data))
        elif kind == b"eXIf":
            exif = bytes(content)
        if kind in _AFFECT_PIXELS:
            parts.append(chunk)
    with declined_as(_DAMAGED):
        return imagecodecs.png_decode(b"".join(parts)), exif


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """A chunk is its length, its kind, its content and a checksum."""
    start, kind = len(MAGIC), b""
    while kind != b"IEND":
        if start + 12 > len(data):
            raise InputError(f"{_DAMAGED}: it is cut short")
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : start + 12 + length]
        start += 12 + length
