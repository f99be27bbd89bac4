"""Packed batches of labelled clouds. A batch depends only on its seed and its number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointops.models.training.augment import rearranged, repainted
from pointops.models.training.cache import Cache
from pointops.models.training.clouds import Cloud
from pointops.models.training.recipe import Recipe
from pointops.models.training.task_data import draw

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


def draw_batch(cache: Cache, recipe: Recipe, stage: int, number: int) -> Batch:
    indices, rng = draw(len(cache), recipe, stage, number)
    points = recipe.points
    clouds = []
    for index in indices:
        cloud = cache[index]
        rows = cloud["rows"]
        if "corners" in cloud:
            corners = _some(cloud["corners"].numpy(), int(_CORNER_SHARE * points), rng)
            rest = _some(rows.numpy(), points - len(corners), rng)
            rows = torch.from_numpy(np.concatenate([rest, corners]))
        rows = rearranged(rows.float(), rng, recipe.roll) if recipe.augment else rows.float()
        rows = repainted(rows, rng) if rng.random() < recipe.repaint else rows
        clouds.append(cloud | {"rows": rows})
    return pack(clouds, [cache.name(index) for index in indices])


def _some(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]
