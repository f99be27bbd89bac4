"""Camera intrinsics as text."""

import os
import re
from pathlib import Path

import numpy as np
import torch

from pointops.camera import check_intrinsics

_FORMS = "a 3x3 matrix or fx,fy,cx,cy"
_OFF_CENTER = 0.2  # of a side; intrinsics for half or twice the size are off by 0.25 or more
_LONGEST_FILE = 1 << 20


def read_intrinsics(
    source: str | os.PathLike[str], shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """A 3x3 matrix, from a file of nine or four numbers, or from the text "fx,fy,cx,cy" itself.

    Given an image's (H, W) `shape`, a camera whose centre is far from the image's is declined.
    """
    if "," in str(source) and re.fullmatch(r"[-+\d.eE,\s]+", str(source)):
        text = str(source)
    else:
        with Path(source).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LONGEST_FILE)
    words = re.findall(r"[^\s,;\[\]()]+", re.sub(r"#.*", "", text))
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        raise ValueError(f"{source}: expected only the numbers of {_FORMS}") from None
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        numbers = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if len(numbers) != 9:
        raise ValueError(f"{source}: expected {_FORMS}, found {len(numbers)} numbers")
    matrix = np.array(numbers, dtype=np.float64).reshape(3, 3)
    try:
        check_intrinsics(torch.from_numpy(matrix))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    cx, cy = matrix[:2, 2]
    if (
        shape
        and max(abs((cx + 0.5) / shape[1] - 0.5), abs((cy + 0.5) / shape[0] - 0.5)) > _OFF_CENTER
    ):
        raise ValueError(
            f"{source}: its centre ({cx:g}, {cy:g}) is far from that of a {shape[1]}x{shape[0]} "
            "image, so it seems made for another size; for an off-centre crop, use the Python API"
        )
    return matrix


def read_sintel_camera(path: str | os.PathLike[str]) -> np.ndarray:
    """A .cam file: "PIEH", then the 3x3 intrinsics and the 3x4 extrinsics as float64."""
    data = Path(path).read_bytes()
    if data[:4] != b"PIEH" or len(data) != 4 + 8 * 21:
        raise ValueError(f"{path}: damaged, or not a Sintel camera file")
    return np.frombuffer(data, "<f8", 9, offset=4).reshape(3, 3)
