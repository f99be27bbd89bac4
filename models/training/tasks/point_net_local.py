"""Trains "point-net-local" in one stage, on scale-invariant errors like those it is scored by."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from pointops.models.networks.local.network import ESTIMATES, PoIntNetLocal
from pointops.models.training import losses
from pointops.models.training.tasks.base import Stage
from pointops.models.training.tasks.clouds import CloudBatch, CloudRecipe, CloudTask


class LocalRecipe(CloudRecipe, frozen=True):
    steps: PositiveInt = 5000


class LocalTask(CloudTask):
    recipe_type = LocalRecipe
    recipe: LocalRecipe
    model: PoIntNetLocal

    @staticmethod
    def new_model(recipe: LocalRecipe) -> PoIntNetLocal:
        """Residual branches start small, and the output starts near an even shading."""
        model = PoIntNetLocal()
        for name, parameter in model.named_parameters():
            if ".local." in name and name.endswith("1.norm.weight"):
                parameter.fill_(0.3)
            if name in ("context.layers.0.linear.weight", "head.layers.2.linear.weight"):
                parameter[: sum(ESTIMATES.values())] *= 0.1
        return model

    def stages(self) -> list[Stage]:
        return [Stage("joint", self.recipe.steps, [self.model], self._losses)]

    def _losses(self, batch: CloudBatch) -> dict[str, Tensor]:
        """The context sees every point, and the errors are taken at `points` of each cloud."""
        context = self.model.survey(batch.points, batch.normals, batch.offsets)
        count, starts = self.recipe.points, batch.offsets
        places = torch.arange(count, device=starts.device)
        places = places + (torch.rand(count, device=starts.device) if self.model.training else 0.5)
        rows = (starts[:-1, None] + places * (starts.diff()[:, None] / count)).long()
        rows = rows.minimum(starts[1:, None] - 1).flatten()
        points, normals, true_albedo, true_shading, true_light = (
            torch.index_select(x, 0, rows)
            for x in (batch.points, batch.normals, batch.albedo, batch.shading, batch.light)
        )
        offsets = torch.arange(len(starts), device=starts.device) * count
        albedo, shading, light = self.model.read(context, points, normals, offsets)
        has_light = true_light.any(1, keepdim=True)
        relit = self.model.shade_with(true_light.where(has_light, light.detach()), normals)
        shader_loss = F.mse_loss(relit, true_shading.clamp(max=1))
        albedo, shading, true_albedo, true_shading = (
            x.unflatten(0, (-1, count)) for x in (albedo, shading, true_albedo, true_shading)
        )
        log_error = losses.log_error(shading, true_shading)
        return self.recipe.weighted(
            albedo=losses.scaled_error(albedo, true_albedo),
            shading=losses.scaled_error(shading, true_shading) + losses.spread(log_error),
            gradient=losses.roughness(log_error.flatten(0, 1), points, offsets),
            light=losses.angle_loss(light, true_light),
        ) | {"shader": shader_loss}


TASK = LocalTask
