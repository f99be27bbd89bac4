"""How a reader declines a file: with one line that names it, and nothing on standard error."""

import contextlib
import logging
from collections.abc import Iterator

import numpy as np

from pointops.errors import InputError

MAX_PIXELS = 1 << 30  # OpenCV's own limit
MAX_POINTS = 1_000_000_000

# Python prints a logger's warnings if it has no handler. A program's own handlers still get them.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Puts the file's name before any InputError. NumPy is not to warn of the NaNs in a file."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__


@contextlib.contextmanager
def declined_as(fault: str) -> Iterator[None]:
    """Around a library's decoder, which may raise anything. Our own logic stays outside it."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(fault) from error


def check_image_size(width: int, height: int, room_for: int = MAX_PIXELS) -> None:
    """`room_for` is the most pixels that a file of this size could hold."""
    if width * height > MAX_PIXELS:
        raise InputError(f"its header claims more than the limit of {MAX_PIXELS:,} pixels")
    if width <= 0 or height <= 0:
        raise InputError("has no pixels")
    if width * height > room_for:
        raise InputError(f"damaged or cut short; it is too small for {width}x{height} pixels")


def check_point_count(count: int, room_for: int) -> None:
    """`room_for` is the most points that a file of this size could hold."""
    if count > MAX_POINTS:
        raise InputError(f"claims {count:,} points, above the limit of {MAX_POINTS:,}")
    if count <= 0:
        raise InputError("has no points")
    if count > room_for:
        raise InputError(f"cut short; it is too small for its {count:,} points")
