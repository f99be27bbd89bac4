"""PoInt-Net's two stages: light and shader first, and then albedo with those frozen."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device
from torch import Tensor

from pointops.models import pictures
from pointops.models.checkpoint import load, save
from pointops.models.data import catalog, renders
from pointops.models.data.example import Example, Source, Split
from pointops.models.point_net import PoIntNet
from pointops.models.preparation import Preparation
from pointops.models.training import clouds, losses
from pointops.models.training.batches import Batch, draw_batch, pack
from pointops.models.training.cache import Cache
from pointops.models.training.recipe import Recipe
from pointops.models.training.task import Stage

_CACHE_VERSION = 1  # raise when prepare, a data set's reader or a sampling changes its result
_POOL_FACTOR = 16  # random sampling keeps this many times the points that a step takes
_VALIDATION_POINTS = 16384


class PointNetTask:
    def __init__(self, recipe: Recipe, model: PoIntNet) -> None:
        self._recipe, self.model = recipe, model

    def prepare_data(self, share: int, shares: int) -> None:
        """Caches this process's share of the frames."""
        recipe = self._recipe
        self._train = self._cache(find_sources(recipe, "train"), *_sampling(recipe))
        held_out = find_sources(recipe, "validation")
        held_out = held_out[:: -(-len(held_out) // recipe.validation_frames)]
        self._validation = self._cache(held_out, clouds.by_stride, _VALIDATION_POINTS)
        self._train.fill(share, shares)
        self._validation.fill(share, shares)

    def stages(self) -> list[Stage]:
        model, recipe = self.model, self._recipe
        shading_nets = [model.light] if model.shader is None else [model.light, model.shader]
        return [
            Stage("shading", recipe.shading_steps, shading_nets, self._shading_losses),
            Stage("albedo", recipe.albedo_steps, [model.albedo], self._albedo_losses),
        ]

    def rate_factor(self, parameter_name: str) -> float:
        return self._recipe.transform_rate if ".transform_head." in parameter_name else 1

    def batch(self, stage: int, number: int) -> Batch:
        recipe = self._recipe
        return draw_batch(
            self._train,
            recipe.batch_size,
            recipe.points,
            recipe.augment,
            (recipe.seed, stage),
            number,
        )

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
                image = (
                    torch.zeros((*cloud["mask"].shape, 3)).index_put((cloud["mask"],), rows).numpy()
                )
                panels.append(
                    (
                        label,
                        pictures.of_directions(image)
                        if rows is light
                        else pictures.of_linear(image),
                    )
                )
        return pictures.labelled_grid(panels, 6, side=240)

    def save(self, path: Path) -> None:
        save(self.model, path)

    def _shading_losses(self, batch: Batch) -> dict[str, Tensor]:
        shading, light = self.model.shade(batch.points, batch.normals, batch.offsets)
        return self._weighted(
            light=losses.light_loss(light, batch.light), shading=F.mse_loss(shading, batch.shading)
        )

    def _albedo_losses(self, batch: Batch) -> dict[str, Tensor]:
        shading, _ = self.model.shade(batch.points, batch.normals, batch.offsets)
        albedo = self.model.albedo(batch.points, batch.offsets)
        pairs = (
            losses.nearest_pairs(batch.points, batch.offsets)
            if batch.pairs is None
            else batch.pairs
        )
        image = (clouds.SHADING_LEVEL * batch.points[:, 3:]).clamp(max=1)
        return self._weighted(
            albedo=F.mse_loss(albedo, batch.albedo),
            reconstruction=F.mse_loss(albedo * shading.clamp(min=0), image),
            gradient=losses.gradient_loss(albedo, batch.albedo, pairs),
            color_ratio=losses.color_ratio_loss(albedo, batch.albedo, pairs),
        )

    def _weighted(self, **terms: Tensor) -> dict[str, Tensor]:
        return {name: getattr(self._recipe, name) * term for name, term in terms.items()}

    def _cache(
        self, sources: list[Source], sample: Callable[..., clouds.Cloud], size: float
    ) -> Cache:
        preparation = self.model.preparation
        assert preparation is not None
        settings = repr(
            (_CACHE_VERSION, preparation, self._recipe.color_space, sample.__name__, size)
        )
        return Cache(
            self._recipe.cache, sources, partial(_make_cloud, preparation, sample, size), settings
        )


def find_sources(recipe: Recipe, split: Split) -> list[Source]:
    if recipe.dataset == "renders":
        return renders.sources(
            recipe.scenes if split == "train" else recipe.validation_frames, split
        )
    return catalog.sources_on_disk(
        recipe.dataset, recipe.data, split, recipe.frame_list, recipe.color_space
    )


def _sampling(recipe: Recipe) -> tuple[Callable[..., clouds.Cloud], float]:
    if recipe.sampling == "voxel":
        return clouds.by_voxels, recipe.voxel_size
    if recipe.sampling == "grid":
        return clouds.by_averaging, recipe.grid_size
    return clouds.at_random, _POOL_FACTOR * recipe.points


def _make_cloud(
    preparation: Preparation, sample: Callable[..., clouds.Cloud], size: float, example: Example
) -> clouds.Cloud:
    return sample(*clouds.labelled_grid(example, preparation), size)


@torch.no_grad()
def initial_model(recipe: Recipe) -> PoIntNet:
    if recipe.init is not None:
        model = load(recipe.init)
        model.preparation = model.preparation or Preparation()  # it is about to learn ours
        if recipe.shader and model.shader is None:
            raise ValueError(f"{recipe.init} has no shader; add shader=false")
        model.shader = model.shader if recipe.shader else None
        return model
    torch.manual_seed(recipe.seed)
    model = PoIntNet(shader=recipe.shader)
    # Each sub-net starts with the identity transform and near a typical output, where neither a
    # ReLU nor a tanh blocks the gradient. Its point feature weighs as much as its pooled one.
    typical = {"albedo": [0.5] * 3, "light": [0, -0.5, -0.3], "shader": [clouds.SHADING_LEVEL] * 3}
    for name, net in model.named_children():
        parameters = dict(net.named_parameters())
        parameters["transform_head.layers.2.linear.weight"].zero_()
        parameters["transform_head.layers.2.linear.bias"].zero_()
        parameters["decoder.layers.0.linear.weight"][:, 1024:] *= 4
        parameters["decoder.layers.3.linear.weight"].mul_(0.2)
        parameters["decoder.layers.3.linear.bias"].copy_(torch.tensor(typical[name]))
    return model
