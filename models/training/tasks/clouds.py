"""What the point networks' tasks share: cached clouds, packed batches of them, and pictures."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pointops.models.data.example import Example, Split
from pointops.models.display import pictures
from pointops.models.inputs.preparation import Preparation
from pointops.models.training import clouds
from pointops.models.training.augment import rearranged, repainted
from pointops.models.training.cache import Cache
from pointops.models.training.clouds import LabelledCloud
from pointops.models.training.recipe import Recipe
from pointops.models.training.tasks.base import Task

_POOL_FACTOR = 16  # random sampling keeps this many times the points that a step takes
_CORNER_SHARE = 0.2  # of a randomly sampled cloud
_VALIDATION_POINTS = 16384
_WHOLE_POINTS = 32768  # several to each of the finest cells of "point-net-local"


class CloudRecipe(Recipe, frozen=True):
    sampling: Literal["voxel", "grid", "random", "whole"] = "voxel"
    voxel_size: PositiveFloat = 0.03
    grid_size: PositiveInt = 64
    points: PositiveInt = 1024
    transform_rate: NonNegativeFloat = 1  # a factor for the layers that output an input transform
    light: NonNegativeFloat = 1  # that loss's weight; 0 trains without light labels


class CloudBatch(NamedTuple):
    points: Tensor
    normals: Tensor
    albedo: Tensor
    shading: Tensor
    light: Tensor
    offsets: Tensor
    pairs: Tensor | None  # (P, 2) adjacent pixels, if the clouds are grids
    names: str


class CloudTask(Task):
    recipe: CloudRecipe

    def cache_for(self, split: Split) -> Cache:
        samplings: dict[str, tuple[Callable[..., LabelledCloud], float]] = {
            "voxel": (clouds.by_voxels, self.recipe.voxel_size),
            "grid": (clouds.by_averaging, self.recipe.grid_size),
            "random": (clouds.at_random, _POOL_FACTOR * self.recipe.points),
            "whole": (clouds.whole, _WHOLE_POINTS),
            "validation": (clouds.by_stride, _VALIDATION_POINTS),
        }
        sample, size = samplings[self.recipe.sampling if split == "train" else "validation"]
        preparation = self.model.preparation
        make = partial(_make_cloud, preparation, sample, size)
        return self._open_cache(split, make, preparation, sample.__name__, size)

    def rate_factor(self, parameter_name: str) -> float:
        return self.recipe.transform_rate if ".transform_head." in parameter_name else 1

    def batch(self, stage: int, number: int) -> CloudBatch:
        indices, rng = self._draw(stage, number)
        drawn = [self._varied(self._train[index], rng) for index in indices]
        return _pack(drawn, [self._train.name(index) for index in indices])

    def validation_batch(self, index: int) -> CloudBatch:
        return _pack([self._validation[index]], [self._validation.name(index)])

    def picture(self) -> np.ndarray:
        panels = []
        for index in range(min(len(self._validation), 4)):
            mask, batch = self._validation[index]["mask"], self.validation_batch(index)
            found = self.model(*(x.to(self.model.device) for x in (batch.points, batch.normals)))
            layers = {
                "image": batch.points[:, 3:],
                "albedo": found.albedo,
                "true albedo": batch.albedo,
                "shading": found.shading,
                "true shading": batch.shading,
                "light": found.light,
            }
            for label, rows in layers.items():
                image = torch.zeros((*mask.shape, 3)).index_put((mask,), rows.cpu())
                show = pictures.of_directions if label == "light" else pictures.of_linear
                panels.append((label, show(image.numpy())))
        return pictures.labelled_grid(panels, len(layers), side=240)

    def _varied(self, cloud: LabelledCloud, rng: np.random.Generator) -> LabelledCloud:
        recipe, rows = self.recipe, cloud["rows"]
        if "corners" in cloud:
            corners = _some(cloud["corners"].numpy(), int(_CORNER_SHARE * recipe.points), rng)
            rest = _some(rows.numpy(), recipe.points - len(corners), rng)
            rows = torch.from_numpy(np.concatenate([rest, corners]))
        rows = rearranged(rows.float(), rng, recipe.roll) if recipe.augment else rows.float()
        rows = repainted(rows, rng) if rng.random() < recipe.repaint else rows
        return cloud | {"rows": rows}


def _make_cloud(
    preparation: Preparation, sample: Callable[..., LabelledCloud], size: float, example: Example
) -> LabelledCloud:
    return sample(*clouds.labelled_grid(example, preparation), size)


def _pack(parts: Sequence[LabelledCloud], names: Sequence[str]) -> CloudBatch:
    offsets = torch.tensor([0, *(len(cloud["rows"]) for cloud in parts)]).cumsum(0)
    rows = torch.cat([cloud["rows"] for cloud in parts]).float()
    pairs = None
    if "pairs" in parts[0]:
        starts = zip(parts, offsets[:-1], strict=True)
        pairs = torch.cat([cloud["pairs"].long() + first for cloud, first in starts])
    xyz, color, normals, albedo, shading, light = (x.contiguous() for x in rows.split(3, 1))
    points = torch.cat([xyz, color], 1)
    return CloudBatch(points, normals, albedo, shading, light, offsets, pairs, ", ".join(names))


def _some(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]
