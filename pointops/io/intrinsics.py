"""Camera files: plain numbers, JSON, YAML, Middlebury's calib.txt and Sintel's .cam."""

import itertools
import os
import re
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from pointops.camera import check_intrinsics
from pointops.errors import InputError
from pointops.io import documents
from pointops.io.faults import MAX_PIXELS, reading

_OFF_CENTER = 0.09  # of a side; intrinsics for 3/4 or 5/4 of the size are off by 0.1 or more
_LONGEST_FILE = 1 << 24
_COMMENT = re.compile(r"(?m)(^|\s)(#|//).*|^%.*")  # or a YAML directive, which OpenCV misspells
_MOST_NUMBERS = 16  # of a 4x4 matrix
_MATRIX_KEYS = ("intrinsic_matrix", "camera_matrix", "cameramatrix", "k", "intrinsics", "cam_in")
_PARAMETER_KEYS = (("fx", "fy", "cx", "cy"), ("fx", "fy", "ppx", "ppy"))
_SIZE_KEYS = (("width", "height"), ("image_width", "image_height"), ("xres", "yres"))


class Camera(NamedTuple):
    matrix: np.ndarray
    shape: tuple[int, int] | None = None  # (H, W), if the file says
    stereo: tuple[float, float] | None = None  # the baseline, and an offset on disparities

    def misfit(self, shape: tuple[int, ...]) -> str | None:
        """Why the camera cannot be that of an (H, W) image."""
        height, width = shape[:2]
        if self.shape and self.shape != (height, width):
            return (
                f"it is for {self.shape[1]}x{self.shape[0]} images, not {width}x{height}; "
                "give fx,fy,cx,cy for this size"
            )
        center = self.matrix[:2, 2]
        off_center = np.abs((center + 0.5) / (width, height) - 0.5).max()
        if self.shape or off_center <= _OFF_CENTER:
            return None
        return (
            f"its centre ({center[0]:g}, {center[1]:g}) is far from that of a {width}x{height} "
            "image, so it seems made for another size; for an off-centre crop, use a JSON file "
            "with fx, fy, cx, cy, width and height"
        )


def read_intrinsics(
    source: str | os.PathLike[str], shape: tuple[int, ...] | None = None
) -> np.ndarray:
    """The 3x3 matrix in a camera file, or in the text "fx,fy,cx,cy" itself.

    Given an image's (H, W) `shape`, a camera that does not fit it is declined.
    """
    camera = read_camera(source)
    if shape and (reason := camera.misfit(shape)):
        raise InputError(f"{source}: {reason}")
    return camera.matrix


def read_camera(source: str | os.PathLike[str]) -> Camera:
    if "," in str(source) and re.fullmatch(r"[-+\d.eE,\s]+", str(source)):
        data = str(source).encode()
    else:
        with open(source, "rb") as file:
            data = file.read(_LONGEST_FILE + 1)
    with reading(source):
        camera = _parse(data)
        check_intrinsics(torch.from_numpy(camera.matrix))
    return camera


def _parse(data: bytes) -> Camera:
    if len(data) > _LONGEST_FILE:
        raise InputError(f"longer than the limit of {_LONGEST_FILE:,} bytes for a camera file")
    if data.startswith(b"PIEH"):  # then the 3x3 intrinsics and the 3x4 extrinsics as float64
        if len(data) != 4 + 8 * 21:
            raise InputError("damaged, or not a Sintel camera file")
        return Camera(np.frombuffer(data, "<f8", 9, offset=4).reshape(3, 3).copy())
    if b"\0" in data:
        raise InputError("not a text file in UTF-8")
    text = "\n".join(data.decode("utf-8-sig", "replace").splitlines())
    text = _COMMENT.sub("", text).strip()
    if "cam0" in text and "=" in text:
        return _middlebury_camera(text)
    if ":" not in text:
        return Camera(_matrix(_numbers(text)))
    cameras = {
        (camera.matrix.tobytes(), camera.shape): camera
        for mapping in documents.mappings_in(documents.parse(text))
        for camera in _cameras(mapping)
    }
    if not cameras:
        raise InputError("found neither a camera matrix nor fx, fy, cx and cy in it")
    if len(cameras) > 1:
        raise InputError(f"holds {len(cameras)} different cameras; give one as fx,fy,cx,cy")
    return next(iter(cameras.values()))


def _middlebury_camera(text: str) -> Camera:
    entries = (line.partition("=") for line in text.splitlines())
    fields = {name.strip(): value for name, _, value in entries}
    stereo = _values(fields, [("baseline", "doffs")])
    matrix = _matrix(_numbers(fields.get("cam0", "")))
    return Camera(matrix, _shape(fields), (stereo[0], stereo[1]) if stereo else None)


def _cameras(mapping: dict[str, Any]) -> Iterator[Camera]:
    groups: dict[str, dict[str, Any]] = {}  # ORB-SLAM writes Camera.fx
    for key, value in mapping.items():
        prefix, _, name = key.lower().rpartition(".")
        groups.setdefault(prefix, {})[name.lstrip("_")] = value
    for fields in groups.values():
        if parameters := _values(fields, _PARAMETER_KEYS):
            yield Camera(_matrix(parameters), _shape(fields))
            continue
        for key in fields.keys() & _MATRIX_KEYS:
            numbers = _listed(fields[key])
            if len(numbers) in (4, 9) and numbers[0] > 1:  # K also names distortion coefficients
                matrix = _matrix(numbers)
                if key == "intrinsic_matrix" and not matrix[:2, 2].any():  # Open3D writes columns
                    matrix = matrix.T.copy()
                yield Camera(matrix, _shape(fields))


def _shape(fields: dict[str, Any]) -> tuple[int, int] | None:
    size = _values(fields, _SIZE_KEYS) or _listed(fields.get("img_size"))
    if len(size) != 2:
        return None
    width, height = size
    if not (abs(width) <= MAX_PIXELS and abs(height) <= MAX_PIXELS):
        raise InputError(f"its image size of {width:g}x{height:g} is not possible")
    return int(height), int(width)


def _values(fields: dict[str, Any], spellings: Iterable[tuple[str, ...]]) -> list[float] | None:
    for keys in spellings:
        if all(key in fields for key in keys):
            return [_number(fields[key]) for key in keys]
    return None


def _listed(value: Any) -> list[float]:
    """A list of numbers or of rows, which OpenCV and ROS put under `data`."""
    value = value.get("data") if isinstance(value, dict) else value
    if not isinstance(value, list) or len(value) > 9 or any(isinstance(x, dict) for x in value):
        return []
    rows = [row if isinstance(row, list) else [row] for row in value]
    return [_number(x) for row in rows for x in row]


def _numbers(text: str) -> list[float]:
    words = re.finditer(r"[^\s,;\[\]()\"]+", text)
    return [_number(word[0]) for word in itertools.islice(words, _MOST_NUMBERS + 1)]


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"expected a number, found {reprlib.repr(value):.60}") from None


def _matrix(numbers: list[float]) -> np.ndarray:
    """A 4x4 matrix is ScanNet's: the 3x3 one, padded."""
    if len(numbers) == 4:
        fx, fy, cx, cy = numbers
        numbers = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
    if len(numbers) == 16 and numbers[12:] == [0, 0, 0, 1]:
        return np.array(numbers).reshape(4, 4)[:3, :3].copy()
    if len(numbers) != 9:
        found = f"over {_MOST_NUMBERS}" if len(numbers) > _MOST_NUMBERS else len(numbers)
        raise InputError(
            "expected a 3x3 matrix or fx,fy,cx,cy, with points as decimal marks; "
            f"found {found} numbers"
        )
    return np.array(numbers, np.float64).reshape(3, 3)
