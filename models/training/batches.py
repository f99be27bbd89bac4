"""Packed batches of labelled clouds. A batch depends only on its seed and its number."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointops.models.training.cache import Cache
from pointops.models.training.clouds import ALBEDO, COLOR, LIGHT, NORMAL, SHADING, XYZ, Cloud

_CORNER_SHARE = 0.2  # of a randomly sampled cloud


class Batch(NamedTuple):
    points: Tensor
    normals: Tensor
    albedo: Tensor
    shading: Tensor
    light: Tensor
    offsets: Tensor
    pairs: Tensor | None  # (P, 2) adjacent pixels, if the clouds are grids
    names: str


def pack(clouds: Sequence[Cloud], names: Sequence[str]) -> Batch:
    offsets = torch.tensor([0, *(len(cloud["rows"]) for cloud in clouds)]).cumsum(0)
    rows = torch.cat([cloud["rows"] for cloud in clouds]).float()
    pairs = None
    if "pairs" in clouds[0]:
        pairs = torch.cat(
            [cloud["pairs"].long() + first for cloud, first in zip(clouds, offsets, strict=False)]
        )
    points, normals, albedo, shading, light = (
        part.contiguous() for part in rows.split([6, 3, 3, 3, 3], 1)
    )
    return Batch(points, normals, albedo, shading, light, offsets, pairs, ", ".join(names))


def draw_batch(
    cache: Cache, size: int, points: int, augment: bool, seed: tuple[int, ...], number: int
) -> Batch:
    """Batches in turn go through the examples in a new order each time round."""
    rng = np.random.default_rng([*seed, 0, number])
    places = [divmod(number * size + i, len(cache)) for i in range(size)]
    indices = [int(_shuffled(len(cache), seed, epoch)[place]) for epoch, place in places]
    clouds = []
    for index in indices:
        cloud = cache[index]
        rows = cloud["rows"].numpy()
        if "corners" in cloud:
            corners = _some(cloud["corners"].numpy(), int(_CORNER_SHARE * points), rng)
            rows = np.concatenate([_some(rows, points - len(corners), rng), corners])
        clouds.append(
            cloud | {"rows": torch.from_numpy(_augmented(rows, rng) if augment else rows)}
        )
    return pack(clouds, [cache.name(index) for index in indices])


@functools.lru_cache(2)
def _shuffled(count: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, 1, epoch]).permutation(count)


def _some(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]


def _augmented(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mirrors half of the clouds left to right, and permutes the colour channels."""
    columns, signs = np.arange(18).reshape(6, 3), np.ones((6, 3), rows.dtype)
    columns[[COLOR, ALBEDO, SHADING]] = columns[[COLOR, ALBEDO, SHADING]][:, rng.permutation(3)]
    signs[[XYZ, NORMAL, LIGHT], 0] = 2 * rng.integers(2) - 1
    return rows[:, columns.ravel()] * signs.ravel()
