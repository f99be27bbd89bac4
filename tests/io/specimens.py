"""A small good file of every format, each written by something other than its reader."""

import io
import json
import struct
import tempfile
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import PIL.Image
import tifffile

from pointops.io import encode_ply

_rng = np.random.default_rng(0)
RGB = cv2.resize(_rng.integers(256, size=(6, 8, 3), dtype=np.uint8), (40, 30))
RGBA = np.dstack([RGB, 255 * np.tri(30, 40, dtype=np.uint8)])
DEPTH = 1000 + 7 * RGB[..., 0].astype(np.uint16)
FLOATS = RGB.astype(np.float32) / 64
XYZ = (_rng.integers(-999, 999, (20, 3)) / 8).astype(np.float32)
COLORS = RGB[0, :20]


def by_pillow(pixels, kind, mode=None, orientation=None, **options):
    picture, file = PIL.Image.fromarray(pixels).convert(mode), io.BytesIO()
    if orientation:
        options["exif"] = picture.getexif()
        options["exif"][274] = orientation
    picture.save(file, kind, **options)
    return file.getvalue()


def by_opencv(pixels, suffix, *options):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def exr(channels, **header):
    with tempfile.NamedTemporaryFile() as file:
        OpenEXR.File(header, {name: x.copy() for name, x in channels.items()}).write(file.name)
        return Path(file.name).read_bytes()


def tiled_exr(channels):
    tiles = OpenEXR.TileDescription()
    tiles.xSize = tiles.ySize = 16
    return exr(channels, type=OpenEXR.tiledimage, tiles=tiles)


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def png_chunk(kind, content):
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def pcd(encoding, body, count="1 1 1 1", points=20):
    lines = ["# .PCD v0.7", "VERSION 0.7", "FIELDS x y z rgb", "SIZE 4 4 4 4", "TYPE F F F U"]
    lines += [f"COUNT {count}", f"WIDTH {points}", "HEIGHT 1", "VIEWPOINT 0 0 0 1 0 0 0"]
    return "\n".join([*lines, f"POINTS {points}", f"DATA {encoding}\n"]).encode() + body


def _lines(columns):
    return "".join(" ".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)).encode()


def images():
    return {
        "8 bits.png": by_pillow(RGBA, "PNG", orientation=6),
        "palette.png": by_pillow(RGB, "PNG", "P", transparency=3),
        "16 bits.png": by_opencv(DEPTH, ".png"),
        "baseline.jpg": by_pillow(RGB, "JPEG", orientation=6),
        "progressive.jpg": by_pillow(RGB, "JPEG", progressive=True),
        "restarts.jpg": by_opencv(RGB, ".jpg", cv2.IMWRITE_JPEG_RST_INTERVAL, 1),
        "cmyk.jpg": by_pillow(RGB, "JPEG", "CMYK"),
        "plain.tif": tiff(DEPTH),
        "lzw.tif": tiff(RGB, compression="lzw", predictor=True, rowsperstrip=8),
        "tiled.tif": tiff(FLOATS, photometric="rgb", compression="zlib", tile=(16, 16)),
        "palette.tif": by_pillow(RGB, "TIFF", "P", compression="packbits"),
        "jpeg.tif": by_pillow(RGB, "TIFF", compression="jpeg"),
        "lossy.webp": by_pillow(RGBA, "WEBP", orientation=6),
        "lossless.webp": by_pillow(RGB, "WEBP", lossless=True),
        "colour.bmp": by_pillow(RGB, "BMP"),
        "palette.bmp": by_pillow(RGB, "BMP", "P"),
        "zip.exr": exr({"RGB": FLOATS, "Z": FLOATS[..., 0]}),
        "piz.exr": exr({"RGB": FLOATS.astype("f2")}, compression=OpenEXR.PIZ_COMPRESSION),
        "tiled.exr": tiled_exr({"Z": FLOATS[..., 0]}),
        "a.hdr": by_opencv(FLOATS, ".hdr"),
        "a.pfm": by_opencv(FLOATS, ".pfm"),
        "a.pgm": by_opencv(DEPTH, ".pgm"),
        "a.npy": npy(FLOATS.astype(np.float64)),
        "a.dpt": b"PIEH" + struct.pack("<ii", 40, 30) + FLOATS[..., 0].tobytes(),
    }


def clouds():
    binary_ply = encode_ply(XYZ, red_green_blue=COLORS)
    header = binary_ply.partition(b"end_header\n")[0].replace(b"binary_little_endian", b"ascii")
    camera = "".join(f"property float view_p{axis}\n" for axis in "xyz")
    header += f"element camera 1\n{camera}end_header\n".encode()
    fields = [*XYZ.T, COLORS.astype(np.uint32) @ np.uint32([1 << 16, 1 << 8, 1])]
    by_field = b"".join(field.tobytes() for field in fields)
    packed = imagecodecs.lzf_encode(by_field, out=2 * len(by_field))
    sizes = struct.pack("<II", len(packed), len(by_field))
    return {
        "binary.ply": binary_ply,
        "text.ply": header + _lines([*XYZ.T, *COLORS.T]) + b"1 2 3\n",
        "text.pcd": pcd("ascii", _lines(fields)),
        "binary.pcd": pcd("binary", np.rec.fromarrays(fields).tobytes()),
        "compressed.pcd": pcd("binary_compressed", sizes + packed),
        "a.bin": np.hstack([XYZ, COLORS]).astype("<f4").tobytes(),
    }


def cameras():
    rows = [50, 0, 19.5, 0, 52, 14, 0, 0, 1]
    open3d = {"width": 40, "height": 30, "intrinsic_matrix": [50, 0, 0, 0, 52, 0, 19.5, 14, 1]}
    texts = {
        "matrix.txt": "# K\n50 0 19.5\n0 52 14\n0 0 1\n",
        "calib.txt": "cam0=[50 0 19.5; 0 52 14; 0 0 1]\ndoffs=1\nbaseline=9\nwidth=40\nheight=30\n",
        "open3d.json": json.dumps({"parameters": [{"intrinsic": open3d}]}),
        "opencv.yml": f"%YAML:1.0\n---\nK: !!opencv-matrix\n  data: &k {rows}\nagain: *k\n",
        "orbslam.yaml": "Camera.fx: 50\nCamera.fy: 52\nCamera.cx: 19.5\nCamera.cy: 14\n"
        "Camera.width: 40\nCamera.height: 30\n",
    }
    sintel = b"PIEH" + struct.pack("<21d", *rows, *[0] * 12)
    return {name: text.encode() for name, text in texts.items()} | {"sintel.cam": sintel}
