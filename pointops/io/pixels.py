"""The stored pixels of any supported file. A header is checked before memory is set aside."""

import contextlib
import io
import os
import struct
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pointops.errors import InputError
from pointops.io.faults import blamed_on

MAX_PIXELS = 1 << 30  # OpenCV's own limit
_EXIF_ORIENTATION = 274
_EXR, _NPY, _SINTEL = b"\x76\x2f\x31\x01", b"\x93NUMPY", b"PIEH"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PFM = (b"PF", b"Pf")


class Pixels(NamedTuple):
    values: np.ndarray  # (H, W, 1 to 4), with colours in the order R, G, B, A
    is_radiance: bool = False  # the format holds linear light
    orientation: int = 1  # EXIF's


def read_pixels(path: str | os.PathLike[str], is_depth: bool = False) -> Pixels:
    """The content decides the format, not the extension. Depth is an EXR's Z channel, if any."""
    with open(path, "rb") as file:
        start = file.read(16)
    if start.startswith(_EXR):
        return Pixels(_read_exr(path, is_depth), True)
    if start.startswith(_TIFF):
        return _read_tiff(path)
    if start.startswith(_NPY):
        return Pixels(_read_npy(path))
    if start.startswith(_SINTEL):
        return Pixels(_read_dpt(path))
    if start[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        raise InputError(f"{path}: HEIC is not supported; export it as JPEG or PNG")
    return _read_with_opencv(path)


def _require_within_limit(path: object, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{path}: its header claims more than the limit of {MAX_PIXELS:,} pixels")


def _read_with_opencv(path: str | os.PathLike[str]) -> Pixels:
    data = Path(path).read_bytes()
    try:
        values, kinds, blocks = cv2.imdecodeWithMetadata(
            np.frombuffer(data, np.uint8), flags=cv2.IMREAD_UNCHANGED
        )
    except cv2.error as error:
        _require_within_limit(path, 2 * MAX_PIXELS * ("CV_IO_MAX_IMAGE" in str(error)))
        values = None
    if values is None:
        raise InputError(f"{path}: damaged, or not a PNG, JPEG, TIFF, EXR, HDR, PFM or NPY image")
    values = np.atleast_3d(values)
    if values.shape[2] > 2:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    if data.startswith(_PFM):  # OpenCV divides by the header's scale, which writers do not apply
        values = values * abs(float(data[:256].split()[3]))
    exif = [b for kind, b in zip(kinds, blocks, strict=True) if kind == cv2.IMAGE_METADATA_EXIF]
    orientation = _orientation(exif[0].tobytes()) if exif else 1
    return Pixels(values, data.startswith((*_PFM, b"#?")), orientation)


def _orientation(exif: bytes) -> int:
    import PIL.Image

    tags = PIL.Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):  # viewers ignore a broken block too
        tags.load(exif)
    return tags[_EXIF_ORIENTATION] if tags.get(_EXIF_ORIENTATION) in range(1, 9) else 1


def _read_tiff(path: str | os.PathLike[str]) -> Pixels:
    import tifffile

    with blamed_on(path, "damaged TIFF file"), tifffile.TiffFile(path) as file:
        page = file.pages.first
        _require_within_limit(path, page.imagelength * page.imagewidth * page.imagedepth)
        kind, tag = (
            tifffile.PHOTOMETRIC(page.photometric).name,
            page.tags.valueof(_EXIF_ORIENTATION),
        )
        is_jpeg = kind == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG
        if not (kind in ("MINISBLACK", "RGB", "PALETTE") or is_jpeg) or page.samplesperpixel > 4:
            raise InputError(
                f"{path}: has {page.samplesperpixel} {kind} channels; save it as RGB or grey"
            )
        if any(
            sum(part) > file.filehandle.size
            for part in zip(page.dataoffsets, page.databytecounts, strict=True)
        ):
            raise InputError(f"{path}: cut short")
        planes, _, height, width, _ = page.shaped
        values = (
            page.asarray()
            .reshape(planes, height, width, -1)
            .transpose(1, 2, 0, 3)
            .reshape(height, width, -1)
        )
        if kind == "PALETTE" and page.colormap is not None:
            values = (page.colormap.T >> 8).astype(np.uint8)[values[..., 0].astype(int)]
    values = values * np.uint8(255) if values.dtype == bool else values
    return Pixels(values, False, int(tag) if tag in range(1, 9) else 1)


def _read_exr(path: str | os.PathLike[str], is_depth: bool) -> np.ndarray:
    import OpenEXR

    data = Path(path).read_bytes()
    with blamed_on(path, "damaged EXR file"):
        for part in OpenEXR.File(io.BytesIO(data), header_only=True).parts:
            low, high = part.header["dataWindow"]
            _require_within_limit(path, int(np.prod(high.astype(float) - low + 1)))
        channels = OpenEXR.File(io.BytesIO(data), separate_channels=True).channels()
    names = [name for name in channels if is_depth and name.rpartition(".")[2] == "Z"]
    if len(names) != 1:
        names = list(channels) if len(channels) == 1 else [x for x in "RGBA" if x in channels]
    if len(names) not in (1, 3, 4):
        raise InputError(f"{path}: has the channels {', '.join(channels)}; save RGB, or just one")
    return np.dstack([channels[name].pixels for name in names])


def _read_npy(path: str | os.PathLike[str]) -> np.ndarray:
    with blamed_on(path, "damaged, or holds Python objects"):
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    while values.ndim > 2 and values.shape[0] == 1 and (values.ndim > 3 or values.shape[2] > 4):
        values = values[0]
    if values.ndim not in (2, 3) or values.shape[2:] > (4,) or values.dtype.kind not in "buif":
        raise InputError(
            f"{path}: expected numbers shaped (H, W) or (H, W, channels), "
            f"got {values.dtype} {values.shape}"
        )
    _require_within_limit(path, values.shape[0] * values.shape[1])
    if values.size == 0:
        raise InputError(f"{path}: has no pixels")
    return np.atleast_3d(np.array(values, values.dtype.newbyteorder("=")))


def _read_dpt(path: str | os.PathLike[str]) -> np.ndarray:
    """Sintel's depth: "PIEH", int32 width and height, then float32 rows."""
    data = Path(path).read_bytes()
    width, height = (int.from_bytes(data[start : start + 4], "little") for start in (4, 8))
    if len(data) != 12 + 4 * width * height or len(data) == 12:
        raise InputError(f"{path}: damaged, or not a Sintel depth file")
    return np.frombuffer(data, "<f4", offset=12).reshape(height, width, 1)
