"""TLPNet's three phases: TRNet, then LPSNet, then both."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from pointops import InputError
from pointops.models.data.example import Split
from pointops.models.display import pictures
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.surface.network import SurfaceNet
from pointops.models.networks.tlpnet.network import MULTIPLE, ImagePreparation, TLPNet
from pointops.models.networks.tlpnet.shading import MOST_LEVELS
from pointops.models.training import images, losses, scenes
from pointops.models.training.cache import Cache
from pointops.models.training.tasks.base import Stage
from pointops.models.training.tasks.photos import PhotoRecipe, PhotoTask


class ImageBatch(NamedTuple):
    image: Tensor  # (B, 3, H, W)
    albedo: Tensor
    shading: Tensor
    mask: Tensor  # (B, 1, H, W) of 0 and 1
    names: str


class TLPNetRecipe(PhotoRecipe, frozen=True):
    """The defaults are the paper's."""

    levels: int = Field(MOST_LEVELS, ge=1, le=MOST_LEVELS)  # of LPSNet
    pyramid: bool = True  # whether LPSNet sees the image's Laplacian pyramid
    image_size: int = Field(256, ge=2 * MULTIPLE, multiple_of=MULTIPLE)
    working_side: int | None = Field(None, ge=MULTIPLE)  # at which `decompose` runs it
    albedo_steps: NonNegativeInt = 5000
    shading_steps: NonNegativeInt = 5000
    joint_steps: NonNegativeInt = 5000
    learning_rate: PositiveFloat = 1e-4
    reconstruction: NonNegativeFloat = 0.25
    gradient: NonNegativeFloat = 0
    invariant: NonNegativeFloat = 0  # of the errors that ignore scale, as for "surface-net"

    @property
    def side(self) -> int:
        return self.working_side or self.image_size


class TLPNetTask(PhotoTask):
    recipe_type = TLPNetRecipe
    recipe: TLPNetRecipe
    model: TLPNet

    @staticmethod
    def new_model(recipe: TLPNetRecipe) -> TLPNet:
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

    @staticmethod
    def adapt(model: TLPNet, recipe: TLPNetRecipe) -> None:
        levels, pyramid = model.configuration.levels, model.configuration.pyramid
        if (levels, pyramid) != (recipe.levels, recipe.pyramid):
            raise InputError(f"{recipe.init} needs levels={levels} pyramid={str(pyramid).lower()}")
        model.preparation = replace(model.preparation, side=recipe.side)

    def geometry_settings(self) -> Preparation:
        """TLPNet reads no geometry. With these it shares the cache of "surface-net"."""
        return SurfaceNet.preparation

    def cache_for(self, split: Split) -> Cache:
        preparation = self.model.preparation
        make = partial(images.labelled_image, preparation)
        return self._open_scenes(split) or self._open_cache(
            split, make, "image", preparation.brightness, preparation.color_limit
        )

    def stages(self) -> list[Stage]:
        model, recipe = self.model, self.recipe
        return [
            Stage("albedo", recipe.albedo_steps, [model.reflectance], self._albedo_losses),
            Stage("shading", recipe.shading_steps, [model.shading], self._shading_losses),
            Stage("joint", recipe.joint_steps, [model], self._joint_losses),
        ]

    def batch(self, stage: int, number: int) -> ImageBatch:
        cache, indices, rng = self._draw_with_objects(stage, number)
        entries = [cache[index] for index in indices]
        is_image = cache is self._train and not scenes.is_traced(entries[0])
        crops = [(self._crop if is_image else self._window)(entry, rng) for entry in entries]
        return _stack(crops, [cache.name(index) for index in indices])

    def validation_batch(self, index: int) -> ImageBatch:
        entry, side = self._validation[index], self.recipe.image_size
        if scenes.is_traced(entry):
            layers = self._window(entry, np.random.default_rng(index))
        else:
            layers = images.fitted(entry["layers"], side, side)
        return _stack([layers], [self._validation.name(index)])

    def _window(self, entry: dict[str, Tensor], rng: np.random.Generator) -> Tensor:
        recipe, level = self.recipe, self.model.preparation.brightness
        photo = self._photo_of(entry, (recipe.image_size,) * 2, recipe.repaint, rng)
        layers, is_mirrored = images.layers_of(photo), recipe.augment and rng.random() < 0.5
        return images.relevelled(layers.flip(1) if is_mirrored else layers, level, 0, rng)

    def _crop(self, entry: dict[str, Tensor], rng: np.random.Generator) -> Tensor:
        recipe, side, level = self.recipe, self.recipe.image_size, self.model.preparation.brightness
        if recipe.augment:
            view = images.random_view(entry["layers"], side, recipe.roll, rng)
        else:
            view = images.fitted(entry["layers"], side, side)
        return images.relevelled(view, level, recipe.repaint, rng)

    def picture(self) -> np.ndarray:
        panels = []
        for batch in map(self.validation_batch, range(min(len(self._validation), 4))):
            image, true_albedo, true_shading = (
                x[0].permute(1, 2, 0) for x in (batch.image, batch.albedo, batch.shading)
            )
            found = self.model(image.to(self.model.device))
            layers = {
                "image": image,
                "albedo": found.albedo,
                "true albedo": true_albedo,
                "shading": found.shading,
                "true shading": true_shading,
            }
            panels += [(label, pictures.of_linear(x.cpu().numpy())) for label, x in layers.items()]
        return pictures.labelled_grid(panels, len(layers), side=240)

    def _albedo_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        _, ratio = self.model.divide(batch.image)
        return self._on_albedo(batch.image / ratio, batch)

    def _shading_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        _, ratio = self.model.divide(batch.image)
        shading = self.model.shade(batch.image, ratio)
        return self.recipe.weighted(shading=losses.mse_cosine(shading, batch.shading, batch.mask))

    def _joint_losses(self, batch: ImageBatch) -> dict[str, Tensor]:
        _, ratio = self.model.divide(batch.image)
        albedo, shading = batch.image / ratio, self.model.shade(batch.image, ratio)
        return self._on_albedo(albedo, batch) | self.recipe.weighted(
            shading=losses.mse_cosine(shading, batch.shading, batch.mask),
            reconstruction=losses.mse_cosine(
                albedo * shading, SHADING_LEVEL * batch.image, batch.mask
            ),
        )

    def _on_albedo(self, albedo: Tensor, batch: ImageBatch) -> dict[str, Tensor]:
        found = self.recipe.weighted(
            albedo=losses.mse_cosine(albedo, batch.albedo, batch.mask),
            gradient=losses.image_roughness(losses.log_error(albedo, batch.albedo), batch.mask),
        )
        if not (self.recipe.invariant or self.recipe.contrast):
            return found
        errors = losses.albedo_errors(albedo, batch.albedo, batch.image, batch.mask)
        return found | self.recipe.weighted(
            invariant=errors.albedo + errors.shading / 2,
            contrast=losses.lost_contrast(errors.log, batch.albedo, batch.mask),
        )


def _stack(crops: Sequence[Tensor], names: Sequence[str]) -> ImageBatch:
    parts = torch.stack(list(crops)).split(3, -1)
    image, albedo, shading, mask = (part.permute(0, 3, 1, 2).contiguous() for part in parts)
    return ImageBatch(image, albedo, shading, mask, ", ".join(names))


TASK = TLPNetTask
