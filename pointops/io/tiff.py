"""The first page of a TIFF file."""

import math
from typing import Any, BinaryIO

import numpy as np

from pointops.errors import InputError
from pointops.io import jpeg
from pointops.io.faults import check_image_size, declined_as

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ORIENTATION_TAG, ORIENTATIONS = 274, range(1, 9)
_DAMAGED = "damaged TIFF file"
# With others, such as JPEG 2000, a strip states a size of its own, which no limit here would bind.
_COMPRESSIONS = {"NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "PACKBITS", "ZSTD", "LZMA", "JPEG"}
_COMPRESSIONS |= {"WEBP", "CCITTRLE", "CCITTFAX3", "CCITTFAX4"}
_TILE_SLACK = 1 << 24  # pixels by which tiles may overhang a small picture


def read(file: BinaryIO) -> tuple[np.ndarray, int]:
    """(H, W, channels) pixels, and their EXIF orientation."""
    import tifffile

    with declined_as(_DAMAGED):  # a tag may hold any type, so even arithmetic on one can fail
        # For these three microscopes' formats, the library would load every page.
        document = tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
        page = document.pages.first
        kind = tifffile.PHOTOMETRIC(page.photometric).name
        compression = tifffile.COMPRESSION(page.compression).name
        planes, slices, height, width, samples = map(int, page.shaped)
        segment_count = math.prod(map(int, page.chunked))
        segment_values = math.prod(map(int, page.chunks))
        segments = [
            (int(offset), int(size))
            for offset, size in zip(page.dataoffsets, page.databytecounts, strict=True)
        ]
        tag = page.tags.valueof(ORIENTATION_TAG)

    channels = planes * samples
    if kind == "YCBCR" and compression == "JPEG":
        kind = "RGB"  # once decoded
    if kind not in ("MINISBLACK", "RGB", "PALETTE") or not 1 <= channels <= 4 or slices != 1:
        raise InputError(f"has {channels * slices} {kind} channels; save it as RGB or grey")
    if compression not in _COMPRESSIONS:
        raise InputError(f"has {compression} compression; save it with LZW, ZIP or none")
    check_image_size(width, height)
    if segment_count * segment_values > channels * (4 * height * width + _TILE_SLACK):
        raise InputError(f"{_DAMAGED}: its tiles are far larger than the picture")
    ends = [offset + size for offset, size in segments]
    in_all = sum(size for _, size in segments)
    if len(segments) < segment_count or max([*ends, in_all]) > document.filehandle.size:
        raise InputError("cut short")
    if compression == "JPEG":
        _check_jpeg(file, page, segments)

    with declined_as(_DAMAGED):
        stored = page.asarray().reshape(planes, height, width, samples)
        if kind == "PALETTE":
            palette = (np.asarray(page.colormap).reshape(3, -1).T >> 8).astype(np.uint8)
            stored = palette[stored[..., 0].astype(int)]
    values = stored.transpose(1, 2, 0, 3).reshape(height, width, -1)
    if values.dtype == bool:
        values = values * np.uint8(255)
    return values, int(tag) if isinstance(tag, int) and tag in ORIENTATIONS else 1


def _check_jpeg(file: BinaryIO, page: Any, segments: list[tuple[int, int]]) -> None:
    """The library's own JPEG decoder reports no damage. The segments may share their tables."""
    tables = page.jpegtables if isinstance(page.jpegtables, bytes) else b""
    is_ordinary = page.bitspersample == 8 and page.samplesperpixel in (1, 3)
    check = jpeg.decode if is_ordinary else jpeg.tidied  # TurboJPEG decodes no others
    for offset, size in segments:
        if size > 0:
            file.seek(offset)
            data = file.read(size)
            check(tables[:-2] + data[2:] if tables else data)  # less an end and a start
