"""Trains "point-net-local" in one stage, on scale-invariant errors like those it is scored by."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.training import losses
from pointops.models.training.batches import Batch
from pointops.models.training.cloud_task import CloudTask
from pointops.models.training.task import Stage


class LocalTask(CloudTask):
    model: PoIntNetLocal

    def stages(self) -> list[Stage]:
        return [Stage("joint", self._recipe.steps, [self.model], self._losses)]

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        """The context sees every point, and the errors are taken at `points` of each cloud."""
        context = self.model.survey(batch.points, batch.normals, batch.offsets)
        count, starts = self._recipe.points, batch.offsets
        places = torch.arange(count, device=starts.device)
        places = places + (torch.rand(count, device=starts.device) if self.model.training else 0.5)
        rows = (starts[:-1, None] + places * (starts.diff()[:, None] / count)).long()
        rows = rows.minimum(starts[1:, None] - 1).flatten()
        points, normals, *truth = (torch.index_select(x, 0, rows) for x in batch[:5])
        offsets = torch.arange(len(starts), device=starts.device) * count
        albedo, shading, light = self.model.read(context, points, normals, offsets)
        has_light = truth[2].any(1, keepdim=True)
        relit = self.model.shade_with(truth[2].where(has_light, light.detach()), normals)
        albedo, shading, true_albedo, true_shading = (
            x.unflatten(0, (-1, count)) for x in (albedo, shading, *truth[:2])
        )
        log_error = losses.log_error(shading, true_shading)
        return self._recipe.weighted(
            albedo=losses.scaled_error(albedo, true_albedo),
            shading=losses.scaled_error(shading, true_shading) + losses.spread(log_error),
            gradient=losses.roughness(log_error.flatten(0, 1), points, offsets),
            light=losses.angle_loss(light, truth[2]),
        ) | {"shader": F.mse_loss(relit, truth[1].clamp(max=1))}


@torch.no_grad()
def new_local_net() -> PoIntNetLocal:
    """Residual branches start small, and the output starts near an even shading."""
    model = PoIntNetLocal()
    for name, parameter in model.named_parameters():
        if ".local." in name and name.endswith("1.norm.weight"):
            parameter.fill_(0.3)
        if name in ("context.layers.0.linear.weight", "head.layers.2.linear.weight"):
            parameter[:5] *= 0.1
    return model
