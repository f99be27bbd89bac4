"""JPEG, through libjpeg-turbo, which makes up the pixels that it cannot decode, and warns.

Only its first warning can be had. So it gets a copy without the oddities that it would warn of
before it comes to any damage.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_image_size, declined_as

MAGIC = b"\xff\xd8\xff"
EXIF_PREFIX = b"Exif\0\0"
_DAMAGED = "damaged JPEG data"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # not a stuffed byte, a restart or filling
_END, _SCAN, _JFIF, _EXIF, _ADOBE, _COMMENT = 0xD9, 0xDA, 0xE0, 0xE1, 0xEE, 0xFE
_APPLICATION = range(0xE0, 0xF0)
_SEQUENTIAL_FRAMES = (0xC0, 0xC1)
_FRAMES = (*_SEQUENTIAL_FRAMES, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB)
_FRAME_HEADER = struct.Struct(">BHHB")  # bits, height, width, channels
_ALL_COEFFICIENTS = bytes([0, 63, 0])  # how the header of a sequential scan must end
_MOST_PIXELS_A_BYTE = 8 * 64 * 4  # a bit for each 8x8 block, with room for coarse sampling
_MOST_SCANS = 100  # each is a pass over the whole picture; encoders write about ten


class Tidied(NamedTuple):
    data: bytes
    exif: bytes
    is_grey: bool


def decode(data: bytes) -> tuple[np.ndarray, bytes]:
    """The pixels and the EXIF block."""
    picture = tidied(data)
    with declined_as(_DAMAGED):
        return _decompress(picture.data, "GRAY" if picture.is_grey else "RGB"), picture.exif


def tidied(data: bytes) -> Tidied:
    """The first picture (an MPO has more), if it has an end and is within the limits."""
    parts, exif, scans = [data[:2]], b"", 0
    is_grey = is_sequential = False
    for marker, content, coded in _segments(data):
        if marker == _EXIF and content.startswith(EXIF_PREFIX):
            exif = exif or content
        elif marker in _FRAMES and len(content) >= _FRAME_HEADER.size:
            _, height, width, channels = _FRAME_HEADER.unpack_from(content)
            check_image_size(width, height, room_for=_MOST_PIXELS_A_BYTE * len(data))
            is_grey, is_sequential = channels == 1, marker in _SEQUENTIAL_FRAMES
        elif marker == _SCAN:
            scans += 1
            if is_sequential:  # some phones write zeros here
                content = content[:-3] + _ALL_COEFFICIENTS
        if _affects_pixels(marker, content):
            parts += [struct.pack(">BBH", 0xFF, marker, len(content) + 2), content, coded]
    if scans > _MOST_SCANS:
        raise InputError(f"has {scans:,} JPEG scans, above the limit of {_MOST_SCANS}")
    return Tidied(b"".join([*parts, bytes([0xFF, _END])]), exif, is_grey)


def _segments(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each marker before the end, with its content and, for a scan, the coded data after that."""
    found = _MARKER.search(data, 2)
    while found and (marker := found[0][1]) != _END:
        start = found.end() + 2
        stop = found.end() + int.from_bytes(data[found.end() : start], "big")
        found = _MARKER.search(data, max(start, stop))
        if found:
            yield marker, data[start:stop], data[stop : found.start()] if marker == _SCAN else b""
    if not found:
        raise InputError(f"{_DAMAGED}: it is cut short")


def _affects_pixels(marker: int, content: bytes) -> bool:
    """Of the metadata, only JFIF's and Adobe's do: they name the colour space."""
    if marker == _JFIF:
        return content.startswith(b"JFIF\0\1")
    return marker == _ADOBE or (marker not in _APPLICATION and marker != _COMMENT)


def _decompress(data: bytes, colors: str) -> np.ndarray:
    import simplejpeg

    try:
        return simplejpeg.decode_jpeg(data, colors, strict=True)
    except ValueError as error:
        if "extraneous bytes" in str(error):  # after a whole scan, where cameras pad
            return simplejpeg.decode_jpeg(data, colors, strict=False)
        if "subsampling level" not in str(error):
            raise
    import imagecodecs  # for chroma sampling that TurboJPEG has no name for, such as 4:1:0

    return imagecodecs.jpeg8_decode(data, outcolorspace=colors)
