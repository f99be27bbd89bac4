"""LAS and LAZ, through laspy."""

import copy
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_point_count, declined_as
from pointops.io.scans.file import PART, Files, Paint, ScanFile, parts_of

_COLORS = ("red", "green", "blue")
_DAMAGED = "damaged or cut short, or not a LAS file"
_SMALLEST_RECORD = 54  # bytes of a variable-length record's header
_VLR_COUNT, _EVLR_COUNT, _MINOR_VERSION = slice(100, 104), slice(243, 247), 25  # in the header


def read(path: Path, color_space: str | None) -> ScanFile:
    import laspy

    _check_counts(path)
    with declined_as(_DAMAGED):
        reader = laspy.open(path, laz_backend=laspy.LazBackend.Lazrs)
    with reader:
        count, has_color = (
            reader.header.point_count,
            "red" in reader.header.point_format.dimension_names,
        )
        check_point_count(
            count, room_for=count if reader.header.are_points_compressed else path.stat().st_size
        )
        positions, colors = [], []
        with declined_as(_DAMAGED):
            for points in reader.chunk_iterator(PART):
                positions.append(np.column_stack([points.x, points.y, points.z]))
                colors += [np.column_stack([points[name] for name in _COLORS])] if has_color else []
    if sum(map(len, positions)) != count:
        raise InputError(_DAMAGED)
    rgb = np.concatenate(colors) if any(part.any() for part in colors) else None
    if rgb is not None and rgb.max() <= 255:  # against the specification, but common
        rgb = rgb.astype(np.uint8)
    encode = None if rgb is None else partial(_files, path, np.iinfo(rgb.dtype).max)
    xyz, color_space = np.concatenate(positions), color_space or "srgb"
    return ScanFile(path, "cloud", xyz, rgb, encode, up="z", color_space=color_space)


def _check_counts(path: Path) -> None:
    """laspy would read as many records as the header claims."""
    with open(path, "rb") as file:
        header = file.read(_EVLR_COUNT.stop)
    counts = [header[_VLR_COUNT]]
    if len(header) > _MINOR_VERSION and header[_MINOR_VERSION] >= 4:
        counts.append(header[_EVLR_COUNT])
    if (
        sum(int.from_bytes(count, "little") for count in counts) * _SMALLEST_RECORD
        > path.stat().st_size
    ):
        raise InputError(_DAMAGED)


def _files(path: Path, full: int, name: str, paint: Paint) -> Files:
    import laspy

    def pieces() -> Iterator[bytes]:
        with laspy.open(path) as reader, tempfile.TemporaryFile() as file:
            header = copy.deepcopy(reader.header)
            # A COPC file's index points at bytes that move, so the copy is plain LAZ.
            for records in (header.vlrs, header.evlrs or []):
                records[:] = [record for record in records if record.user_id != "copc"]
            is_packed = header.are_points_compressed
            with laspy.open(
                file, "w", header=header, do_compress=is_packed, closefd=False
            ) as writer:
                for part, points in zip(
                    parts_of(paint.linear), reader.chunk_iterator(PART), strict=True
                ):
                    for color, levels in zip(_COLORS, paint.levels(part, full).T, strict=True):
                        points[color] = levels
                    writer.write_points(points)
                if header.evlrs:
                    writer.write_evlrs(header.evlrs)
            file.seek(0)
            yield from iter(partial(file.read, 1 << 24), b"")

    return {name: pieces()}
