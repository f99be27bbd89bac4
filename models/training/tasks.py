"""Each architecture's task and starting weights."""

from dataclasses import replace

import torch

from pointops import InputError
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.checkpoint import Model, architecture_of, load
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.networks.tlpnet import TLPNet
from pointops.models.training.local_task import LocalTask, new_local_net
from pointops.models.training.point_net_task import PointNetTask, new_point_net
from pointops.models.training.recipe import Recipe
from pointops.models.training.tlpnet_task import TLPNetTask, new_tlpnet


def task_for(recipe: Recipe, model: Model) -> PointNetTask | LocalTask | TLPNetTask:
    if isinstance(model, TLPNet):
        return TLPNetTask(recipe, model)
    return (PointNetTask if isinstance(model, PoIntNet) else LocalTask)(recipe, model)


def initial_model(recipe: Recipe) -> Model:
    torch.manual_seed(recipe.seed)
    if recipe.init is None:
        if recipe.model == "tlpnet":
            return new_tlpnet(recipe)
        return new_point_net(recipe) if recipe.model == "point-net" else new_local_net()
    model = load(recipe.init)
    if architecture_of(model) != recipe.model:
        raise InputError(
            f"{recipe.init} is a {architecture_of(model)}, but the recipe trains a {recipe.model}"
        )
    if isinstance(model, PoIntNet):
        model.preparation = model.preparation or Preparation()  # it is about to learn ours
        if recipe.shader and model.shader is None:
            raise InputError(f"{recipe.init} has no shader; add shader=false")
        model.shader = model.shader if recipe.shader else None
    if isinstance(model, TLPNet):
        levels, pyramid = len(model.shading.levels), model.shading.pyramid
        if (levels, pyramid) != (recipe.levels, recipe.pyramid):
            raise InputError(f"{recipe.init} needs levels={levels} pyramid={str(pyramid).lower()}")
        model.preparation = replace(model.preparation, side=recipe.side)
    return model
