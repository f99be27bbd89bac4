"""The stored pixels of any supported file. A header is checked before memory is set aside."""

import os
import struct
import threading
from typing import NamedTuple

import cv2
import numpy as np

from pointops.errors import InputError
from pointops.io import arrays, exr, jpeg, png, tiff
from pointops.io.faults import MAX_PIXELS, check_image_size, reading

_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1")
_RADIANCE = b"#?"
_LONGEST_LZW_RUN = 4096
_opencv_log = threading.Lock()  # its level belongs to the whole process


class Pixels(NamedTuple):
    values: np.ndarray  # (H, W, 1 to 4), with colours in the order R, G, B, A
    is_radiance: bool = False  # the format holds linear light
    orientation: int = 1  # EXIF's


def read_pixels(path: str | os.PathLike[str], is_depth: bool = False) -> Pixels:
    """The content decides the format, not the extension. Depth is an EXR's Z channel, if any."""
    with open(path, "rb") as file, reading(path):
        start = file.read(16)
        file.seek(0)
        if start.startswith(exr.MAGIC):
            return Pixels(exr.read(file, is_depth), is_radiance=True)
        if start.startswith(tiff.MAGIC):
            values, orientation = tiff.read(file)
            return Pixels(values, orientation=orientation)
        if start.startswith(arrays.NPY_MAGIC):
            return Pixels(arrays.read_npy(file))
        if start.startswith(arrays.DPT_MAGIC):
            return Pixels(arrays.read_dpt(file))
        if start.startswith(arrays.PFM_MAGIC):
            return Pixels(arrays.read_pfm(file), is_radiance=True)
        if start[4:12] in _HEIC_BRANDS:
            raise InputError("HEIC is not supported; export it as JPEG or PNG")
        if start.startswith(jpeg.MAGIC):
            values, exif = jpeg.decode(file.read())
        elif start.startswith(png.MAGIC):
            values, exif = png.decode(file.read())
        else:
            values, exif = _decode_with_opencv(file.read())
        return Pixels(np.atleast_3d(values), start.startswith(_RADIANCE), _orientation(exif))


def _decode_with_opencv(data: bytes) -> tuple[np.ndarray, bytes]:
    """The pixels and the EXIF block of WebP, BMP, HDR and whatever else OpenCV knows."""
    if data.startswith(b"GIF8"):  # its canvas is filled before any data is read
        width, height = (int.from_bytes(data[at : at + 2], "little") for at in (6, 8))
        check_image_size(width, height, room_for=_LONGEST_LZW_RUN * len(data))
    log = cv2.utils.logging
    with _opencv_log:
        level = log.setLogLevel(log.LOG_LEVEL_SILENT)
        try:
            values, kinds, blocks = cv2.imdecodeWithMetadata(
                np.frombuffer(data, np.uint8), flags=cv2.IMREAD_UNCHANGED
            )
        except cv2.error as error:
            if "CV_IO_MAX_IMAGE" in str(error):
                raise InputError(
                    f"its header claims more than the limit of {MAX_PIXELS:,} pixels or 2^20 a side"
                ) from error
            values = None
        finally:
            log.setLogLevel(level)
    if values is None:
        raise InputError("damaged, or not a PNG, JPEG, TIFF, EXR, HDR, PFM or NPY image")
    if values.ndim == 3 and values.shape[2] > 2:
        values[..., [0, 2]] = values[..., [2, 0]]  # from B, G, R
    exif = dict(zip(kinds, blocks, strict=True)).get(cv2.IMAGE_METADATA_EXIF, b"")
    return values, bytes(exif)


def _orientation(exif: bytes) -> int:
    """EXIF is laid out as a TIFF file. A broken block is ignored, as viewers ignore it."""
    exif = exif.removeprefix(jpeg.EXIF_PREFIX)
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for index in range(entries):
            entry = directory + 2 + 12 * index
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == tiff.ORIENTATION_TAG:
                is_long = kind == 4
                (value,) = struct.unpack_from(order + ("I" if is_long else "H"), exif, entry + 8)
                return value if value in tiff.ORIENTATIONS else 1
    except struct.error:
        pass
    return 1
