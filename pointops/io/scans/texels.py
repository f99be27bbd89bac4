"""The place on a mesh of each texel that it shows."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointops.io.scans.meshes import places_in_runs

_BATCH = 1 << 18  # lines, and texels, that are worked on at a time


class Wrap(enum.Enum):
    """The values are glTF's."""

    REPEAT, CLAMP, MIRROR = 10497, 33071, 33648


class Triangles(NamedTuple):
    """Each array is (F, 3, ...), with a row for each corner."""

    xyz: np.ndarray
    normals: np.ndarray
    uv: np.ndarray  # from the image's top left corner
    wrap: tuple[Wrap, Wrap] = (Wrap.REPEAT, Wrap.REPEAT)


def cost_of(triangles: Triangles, size: tuple[int, int]) -> float:
    """About how many texels and lines `rasterized` goes through, for a width and height."""
    corners = triangles.uv * size
    (ax, ay), (bx, by) = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
    return float(np.abs(ax * by - ay * bx).sum() / 2 + np.ptp(corners, axis=1).sum() / 4)


def rasterized(
    triangles: Triangles, size: tuple[int, int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the texels whose centres are covered: their numbers, and xyz with normal."""
    tops, bottoms = (np.ceil(x(triangles.uv[..., 1] * size[1] - 0.5, 1)) for x in (np.min, np.max))
    heights = (bottoms - tops).astype(np.int64)
    for batch in _batches(heights):
        corners = triangles.uv[batch] * size - 0.5
        values = np.concatenate([triangles.xyz[batch], triangles.normals[batch]], 2)
        slopes, is_proper = _slopes(corners, values)
        counts = heights[batch] * is_proper
        owners = np.repeat(np.arange(len(counts)), counts)
        y = tops[batch][owners] + places_in_runs(counts)
        left, right = _spans(corners[owners], y)
        steps = np.stack([left, y], 1) - corners[owners, 0]
        starts = values[owners, 0] + np.einsum("na,nac->nc", steps, slopes[owners])
        lengths = np.maximum(right - left, 0).astype(np.int64)
        for lines in _batches(lengths):
            along, runs = places_in_runs(lengths[lines]), lengths[lines]
            rows = np.repeat(slopes[owners[lines], 0].astype(values.dtype), runs, 0)
            rows *= along[:, None].astype(values.dtype)
            rows += np.repeat(starts[lines].astype(values.dtype), runs, 0)
            columns = np.repeat(left[lines].astype(np.int64), runs) + along
            yield (
                _numbers(columns, np.repeat(y[lines].astype(np.int64), runs), size, triangles),
                rows,
            )


def middles(triangles: Triangles, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The same for each triangle's centroid, as a chart may be too small to hold a centre."""
    x, y = np.floor(triangles.uv.mean(1) * size).astype(np.int64).T
    rows = np.hstack([triangles.xyz.mean(1), triangles.normals.mean(1)])
    return _numbers(x, y, size, triangles), rows


def _batches(lengths: np.ndarray) -> list[slice]:
    ends = np.cumsum(lengths + 1)
    cuts = (
        [0, *np.searchsorted(ends, np.arange(_BATCH, ends[-1], _BATCH)), len(ends)]
        if len(ends)
        else []
    )
    return [slice(*cuts[i : i + 2]) for i in range(len(cuts) - 1) if cuts[i] < cuts[i + 1]]


def _slopes(corners: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(F, 2, C) changes of the values along x and y, and which triangles have an area."""
    (ax, ay), (bx, by) = (corners[:, 1] - corners[:, 0]).T, (corners[:, 2] - corners[:, 0]).T
    area = ax * by - ay * bx
    is_proper = np.abs(area) > 1e-9
    inverse = np.array([[by, -ay], [-bx, ax]]) / np.where(is_proper, area, 1)
    return inverse.transpose(2, 0, 1) @ (values[:, 1:] - values[:, :1]), is_proper


def _spans(corners: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each line's first texel, and the one past its last. Neighbours round a shared edge alike."""
    left, right = np.full_like(y, np.inf), np.full_like(y, -np.inf)
    for first, second in ((0, 1), (1, 2), (2, 0)):
        is_upward = (corners[:, first, 1] > corners[:, second, 1])[:, None]
        top_x, top_y = np.where(is_upward, corners[:, second], corners[:, first]).T
        end_x, end_y = np.where(is_upward, corners[:, first], corners[:, second]).T
        x = top_x + (y - top_y) * (end_x - top_x) / (end_y - top_y)
        x = np.where((top_y <= y) & (y < end_y), x, np.nan)
        left, right = np.fmin(left, x), np.fmax(right, x)
    is_hit = left <= right
    return np.ceil(np.where(is_hit, left, 0)), np.ceil(np.where(is_hit, right, 0))


def _numbers(
    x: np.ndarray, y: np.ndarray, size: tuple[int, int], triangles: Triangles
) -> np.ndarray:
    x, y = map(_wrapped, (x, y), size, triangles.wrap)
    return (y * size[0] + x).astype(np.int32)


def _wrapped(places: np.ndarray, length: int, wrap: Wrap) -> np.ndarray:
    if wrap is Wrap.CLAMP or not len(places) or 0 <= places.min() <= places.max() < length:
        return places.clip(0, length - 1)
    if wrap is Wrap.REPEAT:
        return places % length
    return np.minimum(places % (2 * length), (-1 - places) % (2 * length))
