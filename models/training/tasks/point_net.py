"""PoInt-Net's two stages: light and shader first, and then albedo with those frozen."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor

from pointops import InputError
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.training import losses
from pointops.models.training.tasks.base import Stage
from pointops.models.training.tasks.clouds import CloudBatch, CloudRecipe, CloudTask

_BRIGHTEST_ALBEDO = 1.5
_POOLED = 1024  # the decoder's first inputs


class PointNetRecipe(CloudRecipe, frozen=True):
    """The defaults are the paper's."""

    shader: bool = True
    shading_steps: NonNegativeInt = 5000
    albedo_steps: NonNegativeInt = 5000
    reconstruction: NonNegativeFloat = 1
    color_ratio: NonNegativeFloat = 1


class PointNetTask(CloudTask):
    recipe_type = PointNetRecipe
    recipe: PointNetRecipe
    model: PoIntNet

    @staticmethod
    def new_model(recipe: PointNetRecipe) -> PoIntNet:
        model = PoIntNet(shader=recipe.shader)
        # Each sub-net starts with the identity transform and near a typical output, where neither a
        # ReLU nor a tanh blocks the gradient. Its point feature weighs as much as its pooled one.
        typical = {"albedo": [0.5] * 3, "light": [0, -0.5, -0.3], "shader": [SHADING_LEVEL] * 3}
        for name, net in model.named_children():
            parameters = dict(net.named_parameters())
            parameters["transform_head.layers.2.linear.weight"].zero_()
            parameters["transform_head.layers.2.linear.bias"].zero_()
            parameters["decoder.layers.0.linear.weight"][:, _POOLED:] *= 4
            parameters["decoder.layers.3.linear.weight"].mul_(0.2)
            parameters["decoder.layers.3.linear.bias"].copy_(torch.tensor(typical[name]))
        return model

    @staticmethod
    def adapt(model: PoIntNet, recipe: PointNetRecipe) -> None:
        model.preparation = model.preparation or Preparation()  # it is about to learn ours
        if not recipe.shader:
            model.remove_shader()
        elif model.shader is None:
            raise InputError(f"{recipe.init} has no shader; add shader=false")

    def stages(self) -> list[Stage]:
        model, recipe = self.model, self.recipe
        shading_nets = [model.light] if model.shader is None else [model.light, model.shader]
        return [
            Stage("shading", recipe.shading_steps, shading_nets, self._shading_losses),
            Stage("albedo", recipe.albedo_steps, [model.albedo], self._albedo_losses),
        ]

    def _shading_losses(self, batch: CloudBatch) -> dict[str, Tensor]:
        shading, light = self.model.shade(batch.points, batch.normals, batch.offsets)
        return self.recipe.weighted(
            light=losses.light_loss(light, batch.light),
            shading=F.mse_loss(shading, batch.shading.clamp(max=1)),
        )

    def _albedo_losses(self, batch: CloudBatch) -> dict[str, Tensor]:
        shading, _ = self.model.shade(batch.points, batch.normals, batch.offsets)
        albedo = self.model.albedo(batch.points, batch.offsets)
        pairs = (
            losses.nearest_pairs(batch.points, batch.offsets)
            if batch.pairs is None
            else batch.pairs
        )
        image = (SHADING_LEVEL * batch.points[:, 3:]).clamp(max=1)
        label = batch.albedo.clamp(max=_BRIGHTEST_ALBEDO)
        return self.recipe.weighted(
            albedo=F.mse_loss(albedo, label),
            reconstruction=F.mse_loss(albedo * shading.clamp(min=0), image),
            gradient=losses.gradient_loss(albedo, label, pairs),
            color_ratio=losses.color_ratio_loss(albedo, label, pairs),
        )


TASK = PointNetTask
