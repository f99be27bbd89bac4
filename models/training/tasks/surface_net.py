"""Trains "surface-net" on pairs of photos that have the same albedo."""

import enum
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from pointops.models.base.resizing import working_size
from pointops.models.data.example import Split
from pointops.models.display import pictures
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.surface.lattice import MULTIPLE, PixelLattice
from pointops.models.networks.surface.network import SurfaceNet
from pointops.models.networks.surface.rules import albedo_by
from pointops.models.training import frames, losses, scenes
from pointops.models.training.cache import Cache
from pointops.models.training.samples import planes_of
from pointops.models.training.tasks.base import Stage
from pointops.models.training.tasks.photos import PhotoRecipe, PhotoTask

_PROPORTIONS = (3, 4)
_PIXELS = 2  # along a cell's side
_SHIFT = (3, 5)  # pixels between the photos of a pair, so that their cells fall differently
_SCANS = 0.75  # the share of clouds that are fused from views
_STRIDES = (1, 1, 1, 3, 11)  # some clouds are sparser than the cells
_SCENE_IN_SHADER = 0.04
_SHADER_STEP = 8  # between the pixels that the shader learns from


class SurfaceRecipe(PhotoRecipe, frozen=True):
    steps: PositiveInt = 5000
    small_share: float = Field(0, ge=0, le=1)  # of the batches, whose frames have 2/3 of the side
    cloud_share: float = Field(0, ge=0, le=1)  # of the batches, which are clouds of half as many
    light: NonNegativeFloat = 0.2
    consistency: NonNegativeFloat = 0.3


class Form(enum.Enum):
    FRAMES, SMALL_FRAMES, CLOUDS, SCANS = range(4)  # a cloud is of one view, and a scan of two


class PairBatch(NamedTuple):
    """(B, C, H, W). The first half and the second are the two photos of each pair."""

    inputs: Tensor  # xyz, colour and normal
    albedo: Tensor
    light: Tensor
    mask: Tensor
    weight: Tensor
    stride: int | None  # of a cloud's points that make its cells; None for frames
    is_paired: bool  # a frame that has only one light is paired with another frame instead
    names: str


class SurfaceTask(PhotoTask):
    recipe_type = SurfaceRecipe
    recipe: SurfaceRecipe
    model: SurfaceNet

    @staticmethod
    def new_model(recipe: SurfaceRecipe) -> SurfaceNet:
        """Residual branches and decisions start small."""
        model = SurfaceNet()
        for name, parameter in model.cells.named_parameters():
            if name.endswith("taps.weight") or (name.startswith("embed") and parameter.dim() == 2):
                torch.nn.init.kaiming_normal_(parameter)
            elif ".output." in name or name.startswith(("decide", "slopes")):
                parameter.mul_(0.3 if ".output." in name else 0.05)
        return model

    def geometry_settings(self) -> Preparation:
        return self.model.preparation

    def cache_for(self, split: Split) -> Cache:
        preparation = self.model.preparation
        return self._open_scenes(split) or self._open_cache(
            split, partial(frames.stored_frame, preparation), "frames", preparation
        )

    def stages(self) -> list[Stage]:
        return [Stage("joint", self.recipe.steps, [self.model], self._losses)]

    def batch(self, stage: int, number: int) -> PairBatch:
        cache, indices, rng = self._draw_with_objects(stage, number)
        recipe, form = self.recipe, Form.FRAMES
        if rng.random() < recipe.cloud_share:
            is_scan = scenes.is_traced(cache[indices[0]]) and rng.random() < _SCANS
            form, indices = Form.SCANS if is_scan else Form.CLOUDS, indices[: len(indices) // 2]
        elif rng.random() < recipe.small_share:
            form = Form.SMALL_FRAMES
        return self._pairs(cache, indices, form, recipe.repaint, rng)

    def validation_batch(self, index: int) -> PairBatch:
        return self._pairs(self._validation, [index], Form.FRAMES, 0, np.random.default_rng(index))

    def picture(self) -> np.ndarray:
        panels = []
        for batch in map(self.validation_batch, range(min(len(self._validation), 4))):
            found, _ = self._of_frames(
                *(x.to(self.model.device) for x in (batch.inputs, batch.mask))
            )
            color, albedo = batch.inputs[:, 3:6], found.cpu() * batch.mask
            layers = {"image": color, "albedo": albedo, "true albedo": batch.albedo}
            layers["shading"] = (SHADING_LEVEL * color / albedo).nan_to_num(0)
            panels += [
                (label, pictures.of_linear(x[0].permute(1, 2, 0).numpy()))
                for label, x in layers.items()
            ]
        return pictures.labelled_grid(panels, len(layers), side=240)

    def _pairs(
        self,
        cache: Cache,
        indices: list[int],
        form: Form,
        repaints: float,
        rng: np.random.Generator,
    ) -> PairBatch:
        side = self.model.configuration.side
        cells = working_size(_PROPORTIONS, side if form is Form.FRAMES else 2 * side // 3, MULTIPLE)
        (height, width), (down, right) = (_PIXELS * count for count in cells), _SHIFT
        height *= 2 if form is Form.SCANS else 1
        size, widths = (height + down, width + right), (9, 3, 3, 1, 1)
        couples = list(zip(indices[::2], [*indices[1::2], indices[0]], strict=False))
        planes = torch.empty((2, len(couples), sum(widths), height, width))
        is_traced = scenes.is_traced(cache[indices[0]])
        for place, couple in enumerate(couples):
            if is_traced:
                draw = scenes.scans_of if form is Form.SCANS else scenes.photos_of
                pair = draw(cache[couple[0]], size, 2, repaints, self.model.preparation, rng)
            else:
                pair = [self._photo_of(cache[index], size, repaints, rng) for index in couple]
            is_mirrored = self.recipe.augment and rng.random() < 0.5
            first, second = (planes_of(photo, is_mirrored) for photo in pair)
            planes[0, place], planes[1, place] = first[:, :-down, :-right], second[:, down:, right:]
        names = ", ".join(map(cache.name, indices[::2] if is_traced else indices))
        inputs, albedo, light, mask, weight = planes.flatten(0, 1).split(widths, 1)
        stride = int(rng.choice(_STRIDES)) if form in (Form.CLOUDS, Form.SCANS) else None
        return PairBatch(inputs, albedo, light, mask, weight, stride, is_traced, names)

    def _of_frames(self, inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's albedo, and each cell's light."""
        height, width = (side // _PIXELS for side in mask.shape[2:])
        rules, light = self.model.cells(PixelLattice([inputs], mask, (height, width)))
        with torch.autocast(mask.device.type, enabled=False):
            rules = F.interpolate(rules, scale_factor=_PIXELS, mode="bilinear")
            return albedo_by(rules, inputs[:, 3:6]), light

    def _of_clouds(self, inputs: Tensor, mask: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        """The same, for a network that is not told of the pixels' grid."""
        count, _, height, width = inputs.shape
        rows = inputs.permute(0, 2, 3, 1).flatten(0, 2)
        is_shown = mask.reshape(-1, 1) > 0
        points, normals = (x.where(is_shown, torch.nan) for x in rows.split([6, 3], 1))
        offsets = torch.arange(count + 1, device=rows.device) * (height * width)
        context = self.model.survey(points[::stride], normals[::stride], -(-offsets // stride))
        found = self.model.read(context, points, normals, offsets)
        albedo, light = (
            x.view(count, height, width, 3).permute(0, 3, 1, 2).contiguous()
            for x in (found.albedo, found.light)
        )
        return albedo, light[..., ::_PIXELS, ::_PIXELS]

    def _losses(self, batch: PairBatch) -> dict[str, Tensor]:
        if batch.stride is None:
            albedo, light = self._of_frames(batch.inputs, batch.mask)
        else:
            albedo, light = self._of_clouds(batch.inputs, batch.mask, batch.stride)
        _, color, normals = batch.inputs.split(3, 1)
        errors = losses.albedo_errors(albedo, batch.albedo, color, batch.weight)
        (down, right), (first, second) = _SHIFT, errors.log.chunk(2)
        change = first[..., down:, right:] - second[..., :-down, :-right]
        weight, second_weight = batch.weight.chunk(2)
        in_both = weight[..., down:, right:].minimum(second_weight[..., :-down, :-right])
        true_light = batch.light[..., ::_PIXELS, ::_PIXELS]
        return self.recipe.weighted(
            albedo=errors.albedo,
            shading=errors.shading,
            gradient=losses.image_roughness(errors.log, batch.weight.floor()),
            contrast=losses.lost_contrast(errors.log, batch.albedo, batch.weight.floor()),
            consistency=losses.weighted_spread(change, in_both * batch.is_paired),
            light=losses.angle_loss(F.normalize(light), true_light),
        ) | {"shader": self._shader_loss(batch, normals, color)}

    def _shader_loss(self, batch: PairBatch, normals: Tensor, color: Tensor) -> Tensor:
        """Against shading at the usual level. Lone objects show one lamp best, and count most."""
        light, normals, color, albedo, weight = (
            x[..., ::_SHADER_STEP, ::_SHADER_STEP].flatten(2).mT
            for x in (batch.light, normals, color, batch.albedo, batch.weight.floor())
        )
        shading = weight * color.mean(2, True) / (albedo.mean(2, True) + 0.01)
        shading = shading * SHADING_LEVEL * weight.sum(1, True) / (shading.sum(1, True) + 1e-6)
        errors = self.model.shade_with(light, normals) - shading.clamp(max=1)
        is_object = (batch.mask.amin((2, 3)) == 0)[:, None] & (batch.stride is None)
        weight = weight * light.any(2, True) * torch.where(is_object, 1, _SCENE_IN_SHADER)
        return (errors.square() * weight).mean()


TASK = SurfaceTask
