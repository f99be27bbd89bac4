"""TLPNet's three phases: TRNet, then LPSNet, then both."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pointops.models.display import pictures
from pointops.models.networks.checkpoint import save
from pointops.models.networks.prediction import SHADING_LEVEL
from pointops.models.networks.tlpnet import ImagePreparation, TLPNet
from pointops.models.training import images, losses
from pointops.models.training.recipe import Recipe
from pointops.models.training.task import Stage
from pointops.models.training.task_data import draw, open_cache


class ImageBatch(NamedTuple):
    image: Tensor  # (B, 3, H, W)
    albedo: Tensor
    shading: Tensor
    mask: Tensor  # (B, 1, H, W) of 0 and 1
    names: str


class TLPNetTask:
    def __init__(self, recipe: Recipe, model: TLPNet) -> None:
        self._recipe, self.model = recipe, model

    def prepare_data(self, share: int, shares: int) -> None:
        """Caches this process's share of the frames."""
        preparation = self.model.preparation
        make = partial(images.labelled_image, preparation)
        settings = "image", preparation.brightness, preparation.color_limit
        self._train = open_cache(self._recipe, "train", make, *settings)
        self._validation = open_cache(self._recipe, "validation", make, *settings)
        self._train.fill(share, shares)
        self._validation.fill(share, shares)

    def stages(self) -> list[Stage]:
        model, recipe = self.model, self._recipe
        return [
            Stage("albedo", recipe.albedo_steps, [model.reflectance], self._albedo_losses),
            Stage("shading", recipe.shading_steps, [model.shading], self._shading_losses),
            Stage("joint", recipe.joint_steps, [model], self._joint_losses),
        ]

    def rate_factor(self, parameter_name: str) -> float:
        return 1

    def batch(self, stage: int, number: int) -> ImageBatch:
        cache, level = self._train, self.model.preparation.brightness
        indices, rng = draw(len(cache), self._recipe, stage, number)
        crops = [images.crop(cache[i]["layers"], self._recipe, level, rng) for i in indices]
        return _stack(crops, [cache.name(i) for i in indices])

    def validation_batches(self) -> list[ImageBatch]:
        return [self._validation_batch(index) for index in range(len(self._validation))]

    def picture(self, device: Any) -> np.ndarray:
        panels: list[tuple[str, np.ndarray]] = []
        for batch in map(self._validation_batch, range(min(len(self._validation), 4))):
            image, true_albedo, true_shading = (x[0].permute(1, 2, 0) for x in batch[:3])
            albedo, shading = (x.cpu() for x in self.model(image.to(device)))
            layers = [image, albedo, true_albedo, shading, true_shading]
            labels = ["image", "albedo", "true albedo", "shading", "true shading"]
            panels += zip(labels, (pictures.of_linear(x.numpy()) for x in layers), strict=True)
        return pictures.labelled_grid(panels, 5, side=240)

    def save(self, path: Path) -> None:
        save(self.model, path)

    def _validation_batch(self, index: int) -> ImageBatch:
        cache, side = self._validation, self._recipe.image_size
        return _stack([images.fitted(cache[index]["layers"], side, side)], [cache.name(index)])

    def _albedo_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        return self._on_albedo(batch.image / self.model.divide(batch.image)[1], batch)

    def _shading_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        shading = self.model.shade(batch.image, self.model.divide(batch.image)[1])
        return self._recipe.weighted(shading=losses.mse_cosine(shading, batch.shading, batch.mask))

    def _joint_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        ratio = self.model.divide(batch.image)[1]
        albedo, shading = batch.image / ratio, self.model.shade(batch.image, ratio)
        return self._on_albedo(albedo, batch) | self._recipe.weighted(
            shading=losses.mse_cosine(shading, batch.shading, batch.mask),
            reconstruction=losses.mse_cosine(
                albedo * shading, SHADING_LEVEL * batch.image, batch.mask
            ),
        )

    def _on_albedo(self, albedo: Tensor, batch: ImageBatch) -> dict[str, Tensor]:
        return self._recipe.weighted(
            albedo=losses.mse_cosine(albedo, batch.albedo, batch.mask),
            gradient=losses.image_roughness(losses.log_error(albedo, batch.albedo), batch.mask),
        )


def _stack(crops: Sequence[Tensor], names: Sequence[str]) -> ImageBatch:
    parts = torch.stack(list(crops)).split(3, -1)
    image, albedo, shading, mask = (part.permute(0, 3, 1, 2).contiguous() for part in parts)
    return ImageBatch(image, albedo, shading, mask, ", ".join(names))


@torch.no_grad()
def new_tlpnet(recipe: Recipe) -> TLPNet:
    """Residual branches start small, and both networks start near an even shading."""
    model = TLPNet(levels=recipe.levels, pyramid=recipe.pyramid)
    model.preparation = ImagePreparation(side=recipe.side)
    for name, parameter in model.reflectance.named_parameters():
        if ".project." in name or ".out_proj." in name or name.startswith("head.1."):
            parameter.mul_(0.2)
    for level in model.shading.levels:
        for parameter in list(level.children())[-1].parameters():
            parameter.zero_()
    return model
