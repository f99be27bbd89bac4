"""Reading and writing files. Bad input raises an InputError or OSError that names the file."""

from pointops.io import atomic
from pointops.io.atomic import write_atomically
from pointops.io.clouds import CLOUD_SUFFIXES, CloudData, read_cloud
from pointops.io.depth_kinds import DEPTH_RANGE, depth_from_relative
from pointops.io.faults import declined_as, reading
from pointops.io.frames import FrameData, read_frame
from pointops.io.images import encode_png, read_depth, read_image
from pointops.io.intrinsics import read_intrinsics
from pointops.io.ply import encode_ply, encode_ply_parts
from pointops.io.scans import ScanFile, files_of_scan, read_scan

__all__ = [
    "CLOUD_SUFFIXES",
    "DEPTH_RANGE",
    "CloudData",
    "FrameData",
    "ScanFile",
    "atomic",
    "declined_as",
    "depth_from_relative",
    "encode_ply",
    "encode_ply_parts",
    "encode_png",
    "files_of_scan",
    "read_cloud",
    "read_depth",
    "read_frame",
    "read_image",
    "read_intrinsics",
    "read_scan",
    "reading",
    "write_atomically",
]
