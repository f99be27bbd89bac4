"""Reading and writing files. Bad input raises a ValueError or OSError that names the file."""

from pointops.io.atomic import write_atomically
from pointops.io.images import encode_png, read_depth, read_image, read_sintel_depth
from pointops.io.intrinsics import read_intrinsics, read_sintel_camera

__all__ = [
    "encode_png",
    "read_depth",
    "read_image",
    "read_intrinsics",
    "read_sintel_camera",
    "read_sintel_depth",
    "write_atomically",
]
