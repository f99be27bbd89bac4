"""What the point networks' tasks share: cached clouds, batches of them, and pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import send_to_device

from pointops.models.data.example import Example, Split
from pointops.models.display import pictures
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.checkpoint import PointModel, save
from pointops.models.training import clouds
from pointops.models.training.batches import Batch, draw_batch, pack
from pointops.models.training.cache import Cache
from pointops.models.training.recipe import Recipe
from pointops.models.training.task_data import open_cache

_POOL_FACTOR = 16  # random sampling keeps this many times the points that a step takes
_VALIDATION_POINTS = 16384
_WHOLE_POINTS = 32768  # several to each of the finest cells of "point-net-local"


class CloudTask:
    def __init__(self, recipe: Recipe, model: PointModel) -> None:
        self._recipe, self.model = recipe, model

    def prepare_data(self, share: int, shares: int) -> None:
        """Caches this process's share of the frames."""
        self._train = self._cache("train", *_sampling(self._recipe))
        self._validation = self._cache("validation", clouds.by_stride, _VALIDATION_POINTS)
        self._train.fill(share, shares)
        self._validation.fill(share, shares)

    def rate_factor(self, parameter_name: str) -> float:
        return self._recipe.transform_rate if ".transform_head." in parameter_name else 1

    def batch(self, stage: int, number: int) -> Batch:
        return draw_batch(self._train, self._recipe, stage, number)

    def validation_batches(self) -> list[Batch]:
        held_out = self._validation
        return [pack([held_out[i]], [held_out.name(i)]) for i in range(len(held_out))]

    def picture(self, device: Any) -> np.ndarray:
        panels = []
        for i in range(min(len(self._validation), 4)):
            cloud = self._validation[i]
            batch = pack([cloud], [])
            albedo, shading, light = (
                x.cpu() for x in self.model(*send_to_device(batch[:2], device))
            )
            layers = [batch.points[:, 3:], albedo, batch.albedo, shading, batch.shading, light]
            labels = ["image", "albedo", "true albedo", "shading", "true shading", "light"]
            for label, rows in zip(labels, layers, strict=True):
                image = torch.zeros((*cloud["mask"].shape, 3)).index_put((cloud["mask"],), rows)
                show = pictures.of_directions if rows is light else pictures.of_linear
                panels.append((label, show(image.numpy())))
        return pictures.labelled_grid(panels, 6, side=240)

    def save(self, path: Path) -> None:
        save(self.model, path)

    def _cache(self, split: Split, sample: Callable[..., clouds.Cloud], size: float) -> Cache:
        preparation = self.model.preparation
        assert preparation is not None
        make = partial(_make_cloud, preparation, sample, size)
        return open_cache(self._recipe, split, make, preparation, sample.__name__, size)


def _sampling(recipe: Recipe) -> tuple[Callable[..., clouds.Cloud], float]:
    samplings: dict[str, tuple[Callable[..., clouds.Cloud], float]] = {
        "voxel": (clouds.by_voxels, recipe.voxel_size),
        "grid": (clouds.by_averaging, recipe.grid_size),
        "random": (clouds.at_random, _POOL_FACTOR * recipe.points),
        "whole": (clouds.whole, _WHOLE_POINTS),
    }
    return samplings[recipe.sampling]


def _make_cloud(
    preparation: Preparation, sample: Callable[..., clouds.Cloud], size: float, example: Example
) -> clouds.Cloud:
    return sample(*clouds.labelled_grid(example, preparation), size)
