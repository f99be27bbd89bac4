"""A result's layer as the pieces of a file, so that a huge one is never copied whole."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointops.io import FrameData, ScanFile, atomic, encode_ply_parts
from pointops.models import Decomposition
from pointops.models.base.chunks import SMALL_CHUNK
from pointops.models.display import pictures


def encode_array(values: np.ndarray) -> list[bytes | memoryview]:
    """A .npy file."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(values))
    return [header.getvalue(), *(part.data for part in _parts(values))]


def encode_colors(
    name: str,
    source: FrameData | ScanFile,
    result: Decomposition,
    linear: np.ndarray,
    white: float,
    is_light: bool = False,
) -> dict[str, atomic.Content]:
    """The scan's own files with new colours if `name` is of its format, or else a PLY file."""
    if not isinstance(source, ScanFile) or Path(name).suffix.lower() != source.path.suffix.lower():
        return {name: _encode_points(result, linear, white)}
    normals, _, _ = result.geometry()
    added = {"nx_ny_nz": normals.numpy(), "linearR_linearG_linearB": linear}
    return source.recolored(name, linear, white=white, is_light=is_light, added=added)


def _encode_points(result: Decomposition, linear: np.ndarray, white: float) -> Iterator[bytes]:
    """A PLY file of all a cloud's points, or of a frame's measured ones."""
    valid, normals, _, points = (x.numpy() for x in (result.valid, *result.geometry()))
    if valid.ndim == 2:
        valid, normals, points, linear = (x[valid] for x in (valid, normals, points, linear))
    parts = zip(*map(_parts, (valid, normals, points, linear)), strict=True)
    groups = (
        {
            "x_y_z": np.where(present[:, None], xyz, np.nan),
            "nx_ny_nz": facing,
            "red_green_blue": pictures.to_srgb(values, white),
            "linearR_linearG_linearB": values,
        }
        for present, facing, xyz, values in parts
    )
    return encode_ply_parts(len(valid), groups)


def _parts(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, len(values) // SMALL_CHUNK + 1)
