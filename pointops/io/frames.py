"""An image, its depth and its camera, made to agree with each other or declined."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pointops.camera import scale_intrinsics
from pointops.depth import is_measured
from pointops.errors import InputError
from pointops.io.depth_kinds import DEPTH_RANGE, DepthKind, as_depth, resized_depth
from pointops.io.images import Image, read_depth, read_image
from pointops.io.intrinsics import Camera, read_camera

File = str | os.PathLike[str]
Alignment = Literal["stored", "upright"]
# What turns a picture of each EXIF orientation upright, in this order.
_TRANSPOSING, _FLIPPING_X, _FLIPPING_Y = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


class FrameData(NamedTuple):
    """The arguments of `decompose`, by name. The image is upright, and the depth is of its size."""

    rgb: np.ndarray
    depth: np.ndarray | None
    intrinsics: np.ndarray | None
    color_space: str | None
    mask: np.ndarray | None


@np.errstate(all="ignore")  # depth that overflows is a hole
def read_frame(
    image: File,
    depth: File | None = None,
    intrinsics: File | None = None,
    *,
    color_space: str | None = None,
    depth_kind: DepthKind | None = None,
    depth_range: float = DEPTH_RANGE,
    aligned_to: Alignment | None = None,
) -> FrameData:
    """docs/files.md lists the formats.

    For a photo with an EXIF rotation, `aligned_to` says whether depth and intrinsics go with its
    "stored" pixels or its "upright" ones. It is needed only where their shapes do not tell.
    """
    photo = read_image(image)
    camera = read_camera(intrinsics) if intrinsics else None
    values = None
    if depth is not None:
        kind = depth_kind or _evident_kind(Path(depth), camera)
        values = as_depth(
            read_depth(depth, allow_8_bits=kind == "relative"), kind, camera, depth_range
        )
        if not is_measured(values).any():
            raise InputError(f"{depth}: has no measured pixel")

    turn = photo.orientation
    if (aligned_to or _evident_alignment(image, photo, values, camera)) == "upright":
        photo, turn = _upright_image(photo), 1
    height, width = shape = photo.rgb.shape[:2]
    if values is not None and not _same_aspect(values.shape, shape):
        raise InputError(
            f"{depth} is {values.shape[1]}x{values.shape[0]} but {image} is {width}x{height}; "
            "with another aspect ratio it cannot be aligned, so register the depth to the image"
        )
    matrix = None
    if camera:
        matrix = _fitted(intrinsics, camera, shape, None if values is None else values.shape)
    if values is not None and values.shape != shape:
        values = resized_depth(values, height, width)
    photo = _upright_image(photo._replace(orientation=turn))
    return FrameData(
        photo.rgb,
        None if values is None else _upright(values, turn),
        None if matrix is None else _upright_matrix(matrix, shape, turn),
        color_space or photo.color_space,
        photo.mask,
    )


def _evident_kind(path: Path, camera: Camera | None) -> DepthKind:
    name = f"{path.parent.name}/{path.name}".lower()
    if not re.search(r"disp(?!l|a[^r]|[eou])|\.pfm$", name):  # not "display" and the like
        return "depth"
    if camera and camera.stereo and "depth" not in name:
        return "disparity"
    raise InputError(f"{path}: may hold depth or disparity; say which with --depth-kind")


def _evident_alignment(
    image: File, photo: Image, depth: np.ndarray | None, camera: Camera | None
) -> Alignment:
    if photo.orientation == 1 or (depth is None and camera is None):
        return "stored"
    if photo.orientation in _TRANSPOSING:
        height, width = photo.rgb.shape[:2]
        shapes = (height, width), (width, height)
        if depth is not None:
            fits_stored, fits_upright = (_same_aspect(depth.shape, shape) for shape in shapes)
        else:
            assert camera is not None
            fits_stored, fits_upright = (not camera.misfit(shape) for shape in shapes)
        if not (fits_stored and fits_upright):
            return "upright" if fits_upright else "stored"
    raise InputError(
        f"{image} has an EXIF rotation; say whether depth and intrinsics go with its stored pixels "
        "(as from a sensor) or with the upright picture: --aligned-to stored or upright"
    )


def _same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """To within rounding, or half a percent. Nearly the same size means a crop."""
    if first[:2] == second[:2]:
        return True
    (small_height, small_width), (height, width) = sorted((first[:2], second[:2]))
    if height < 1.05 * small_height:
        return False
    mismatch = abs(small_height * width - small_width * height)
    return mismatch <= max(height, width, 0.005 * small_height * width)


def _fitted(
    source: object, camera: Camera, shape: tuple[int, ...], depth_shape: tuple[int, ...] | None
) -> np.ndarray:
    """The image's matrix, which may have been given for the depth's size."""
    if not (reason := camera.misfit(shape)):
        return camera.matrix
    if depth_shape is None or camera.misfit(depth_shape):
        raise InputError(f"{source}: {reason}")
    factors = shape[1] / depth_shape[1], shape[0] / depth_shape[0]
    return scale_intrinsics(camera.matrix, *factors).numpy()


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _TRANSPOSING:
        values = values.swapaxes(0, 1)
    if orientation in _FLIPPING_X:
        values = values[:, ::-1]
    if orientation in _FLIPPING_Y:
        values = values[::-1]
    return np.ascontiguousarray(values)


def _upright_image(photo: Image) -> Image:
    mask = None if photo.mask is None else _upright(photo.mask, photo.orientation)
    return Image(_upright(photo.rgb, photo.orientation), mask, photo.color_space, 1)


def _upright_matrix(matrix: np.ndarray, shape: tuple[int, ...], orientation: int) -> np.ndarray:
    if orientation == 1:
        return matrix
    height, width = shape[:2]
    (fx, _, cx), (_, fy, cy), _ = matrix
    if orientation in _TRANSPOSING:
        fx, fy, cx, cy, width, height = fy, fx, cy, cx, height, width
    if orientation in _FLIPPING_X:
        cx = width - 1 - cx
    if orientation in _FLIPPING_Y:
        cy = height - 1 - cy
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
