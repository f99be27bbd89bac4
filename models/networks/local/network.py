"""PoInt-Net with local context: a U-shaped network on a pyramid of voxel means.

The context is computed on a few thousand cells, whatever the cloud's size. Each point then reads
it, and a small MLP gives that point's shading. Albedo is colour over shading. Work on
single points is done on (C, N) planes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops
from pointops import InputError
from pointops.models.base.cells import SHIFT, Cells, Shifts, interpolate
from pointops.models.base.planes import has_position, transposed, unit_planes
from pointops.models.base.validation import Validated, within
from pointops.models.networks.base import (
    SHADING_LEVEL,
    Prediction,
)
from pointops.models.networks.cellular import CellNetwork, Context
from pointops.models.networks.local import clues
from pointops.models.networks.local.mixing import HEAD_WIDTH, Mixer
from pointops.models.networks.local.pyramid import build_pyramid, mean_of_copies
from pointops.nn import SharedMLP

_LIGHT_LEVEL = 2  # attention and the light direction start at this level
# Where the voxels happen to fall moves albedo by several percent, so inference takes the mean over
# these placements. They differ at every level.
_SHIFTS = (
    SHIFT,
    (0.216, 0.107, 0.135),
    (0.106, 0.257, 0.225),
    (0.156, 0.197, 0.075),
)
# The columns of a cell's context, before its free features.
_SEEN = {"look": sum(clues.LOOK_PARTS), "light": 3}
ESTIMATES = {"log shading": 1, "log albedo": 1, "tint": 3}


@dataclass(frozen=True)
class LocalConfiguration(Validated):
    cell_size: float = within(1e-3, 10, 0.04)  # the finest: a fiftieth of a prepared frame's width
    widths: tuple[int, ...] = within(2, 1024, (32, 64, 96, 128))  # from the finest level
    encoder_blocks: tuple[int, ...] = within(1, 16, (1, 2, 2, 2))
    decoder_blocks: tuple[int, ...] = within(1, 16, (1, 2, 2))
    features: int = within(1, 256, 20)  # that each point reads
    placements: int = within(1, len(_SHIFTS), len(_SHIFTS))  # of the voxel grid, in inference

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(width % HEAD_WIDTH for width in self.widths[_LIGHT_LEVEL:]):
            raise InputError(f"widths with attention must be multiples of {HEAD_WIDTH}")


class PoIntNetLocal(CellNetwork):
    name = "point-net-local"
    configuration_type = LocalConfiguration
    configuration: LocalConfiguration

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        widths, features = self.configuration.widths, self.configuration.features
        finer, coarser = widths[:-1], widths[1:]

        def mixers(blocks: Sequence[int]) -> nn.ModuleList:
            return nn.ModuleList(
                Mixer(widths[level], count, attends=level >= _LIGHT_LEVEL)
                for level, count in enumerate(blocks)
            )

        self.embed = nn.ModuleList(
            SharedMLP(
                [below + clues.DESCRIPTION + clues.CONTRASTS, width, width], last_activation=None
            )
            for below, width in zip((0, *finer), widths, strict=True)
        )
        self.encode = mixers(self.configuration.encoder_blocks)
        self.merge = nn.ModuleList()
        for level, (width, above) in enumerate(zip(finer, coarser, strict=True)):
            from_light = clues.LAMBERT if level < _LIGHT_LEVEL else 0
            self.merge.append(SharedMLP([width + above + from_light, width], last_activation=None))
        self.decode = mixers(self.configuration.decoder_blocks)
        self.light = SharedMLP.head([widths[_LIGHT_LEVEL], 64, 3])
        self.context = SharedMLP.head([widths[0], sum(ESTIMATES.values()) + features])
        own = clues.DESCRIPTION - clues.PLACELESS.start + clues.LAMBERT + clues.DETAILS
        self.head = SharedMLP.head([features + own + ESTIMATES["log shading"], 48, 32, 2])
        self.shader = self.new_shader()

    def shifts(self) -> Shifts:
        return _SHIFTS[: 1 if self.training else self.configuration.placements]

    def described(self, points: Tensor, normals: Tensor) -> Tensor:
        return transposed(clues.describe(transposed(points), normals))

    def context_of(self, finest: list[Cells]) -> Context:
        shifts = self.shifts()
        levels = build_pyramid(finest, shifts, len(self.embed))
        skips: list[Tensor] = []
        for level, embed, encode in zip(levels, self.embed, self.encode, strict=True):
            x = torch.cat([level.cells.rows, clues.contrasts(level)], 1)
            if level.children is not None:
                x = torch.cat([pointops.neighbor_max(skips[-1], level.children), x], 1)
            skips.append(encode(embed(x), level))

        x = skips[-1]
        light = x[:, :0]  # no columns, until its level is reached
        for index in reversed(range(len(self.decode))):
            level, coarser = levels[index], levels[index + 1].cells
            rows, offsets, _ = level.cells
            above = interpolate(coarser, torch.cat([x, light], 1), rows, offsets)
            x, light = above.split([x.shape[1], light.shape[1]], 1)
            from_light = [clues.lambert(rows.T, light.T).T] if index < _LIGHT_LEVEL else []
            x = self.merge[index](torch.cat([skips[index], x, *from_light], 1))
            x = self.decode[index](x, level)
            if index == _LIGHT_LEVEL:
                light = F.normalize(self.light(x))
        cells, x = mean_of_copies(level, torch.cat([light, self.context(x)], 1), len(shifts))
        return Context(cells, torch.cat([cells.rows[:, clues.LOOK], x], 1))

    def read(
        self, context: Context, points: Tensor, normals: Tensor, offsets: Tensor
    ) -> Prediction:
        planes = transposed(points)
        own, mask = clues.describe(planes, normals), has_position(planes.T)
        own = own.nan_to_num(0) if self.training else own  # the head's mask hides them otherwise
        near = transposed(interpolate(context.cells, context.features, points, offsets))
        look, light, [log_shading], [log_albedo], tint, features = near.split(
            [*_SEEN.values(), *ESTIMATES.values(), self.configuration.features]
        )
        light = unit_planes(light, 1e-12)
        lambert = clues.lambert(own, light)
        details = clues.details(own[clues.LOOK] - look, light)
        known = torch.cat([features, own[clues.PLACELESS], lambert, details, log_shading[None]])
        change, choice = transposed(self.head(transposed(known), mask=mask))
        # Shading follows the normal where albedo is busy, and the colour where albedo is even.
        _, log_lambert, _ = lambert
        from_normal, from_color = log_shading + 0.7 * log_lambert, own[clues.LOG_GREY] - log_albedo
        grey = torch.lerp(from_normal, from_color, (2 * choice).sigmoid()) + change
        shading = (grey + 0.2 * (tint - tint.mean(0))).clamp(-6, 6).exp()
        _, color = planes.split(3)
        layers = color / shading, SHADING_LEVEL * shading, light
        return Prediction(*(transposed(layer.where(mask, 0)) for layer in layers))
