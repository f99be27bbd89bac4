"""PoInt-Net with local context: a U-shaped network on a pyramid of voxel means.

The context is computed on a few thousand cells, whatever the cloud's size. Each point then reads
it, and a small MLP gives that point's shading. Albedo is colour over shading.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops
from pointops.models.appearance import describe_color
from pointops.models.mixing import Stage
from pointops.models.prediction import SHADING_LEVEL, Prediction, check_inputs
from pointops.models.preparation import Preparation
from pointops.models.pyramid import Level, build_pyramid, interpolate, mean_of_copies
from pointops.nn import Freezable, SharedMLP

_CELL = 0.04  # of the finest level: about a fiftieth of a prepared frame's width
_WIDTHS = (32, 64, 96, 128)
_LIGHT_LEVEL = 2  # attention and the light direction start at this level
_CONTEXT = 20  # features that each point reads
_CHUNK = (1 << 15, 1 << 21)  # points read at a time: within a CPU's cache, or 1 GB on a GPU
# Where the voxels happen to fall moves albedo by several percent, so inference takes the mean over
# four placements. They differ at every level, and keep flat walls off the voxels' boundaries.
_SHIFTS = (
    (0.006, 0.007, 0.005),
    (0.216, 0.107, 0.135),
    (0.106, 0.257, 0.225),
    (0.156, 0.197, 0.075),
)
# The columns of `_describe`. A cell's or a point's look is its normal, log grey and hue.
_COLUMNS, _LOOK, _NORMAL, _LOG_GREY = 11, slice(3, 10), slice(3, 6), slice(6, 7)
_CONTRASTS, _LAMBERT, _DETAILS = 9, 3, 8  # the widths of those functions' results


class Context(NamedTuple):
    level: Level
    features: Tensor  # look (7), light (3), log shading, log albedo, tint (3), and the rest


class PoIntNetLocal(Freezable):
    """Takes and returns what `PoIntNet` does, with albedo x shading tied to the colour."""

    def __init__(self) -> None:
        super().__init__()
        finer, coarser = _WIDTHS[:-1], _WIDTHS[1:]
        self.embed = nn.ModuleList(
            SharedMLP([below + _COLUMNS + _CONTRASTS, width, width], last_activation=None)
            for below, width in zip((0, *finer), _WIDTHS, strict=True)
        )
        self.encode = nn.ModuleList(
            Stage(width, blocks, level >= _LIGHT_LEVEL)
            for level, (width, blocks) in enumerate(zip(_WIDTHS, (1, 2, 2, 2), strict=True))
        )
        self.merge = nn.ModuleList(
            SharedMLP(
                [width + above + _LAMBERT * (level < _LIGHT_LEVEL), width], last_activation=None
            )
            for level, (width, above) in enumerate(zip(finer, coarser, strict=True))
        )
        self.decode = nn.ModuleList(
            Stage(width, blocks, level >= _LIGHT_LEVEL)
            for level, (width, blocks) in enumerate(zip(finer, (1, 2, 2), strict=True))
        )
        self.light = _head([_WIDTHS[_LIGHT_LEVEL], 64, 3])
        self.context = _head([_WIDTHS[0], 5 + _CONTEXT])
        self.head = _head([_CONTEXT + _COLUMNS - 3 + _LAMBERT + _DETAILS + 1, 48, 32, 2])
        self.shader = _head([7, 32, 32, 1])
        self.preparation: Preparation | None = Preparation(
            perspective=True, position_limit=4.0, color_limit=64.0
        )

    def forward(
        self, points: Tensor, normals: Tensor, offsets: Tensor | Sequence[int] | None = None
    ) -> Prediction:
        """`points` has x, y, z, r, g, b. A point whose xyz is not finite gets zeros."""
        check_inputs(points, normals)
        if offsets is None:
            clouds = points.shape[0] if points.dim() == 3 else 1
            offsets = [cloud * points.shape[-2] for cloud in range(clouds + 1)]
        elif points.dim() != 2:
            raise ValueError(f"offsets go with packed (N, 6) points, got {tuple(points.shape)}")
        starts = torch.as_tensor(offsets, device=points.device)
        rows, facing = points.reshape(-1, 6), normals.reshape(-1, 3)
        context, parts = self.survey(rows, facing, starts), []
        step = max(len(rows), 1) if self.training else _CHUNK[rows.is_cuda]
        for index, chunk in enumerate(zip(rows.split(step), facing.split(step), strict=True)):
            parts.append(
                self.read(context, *chunk, (starts - index * step).clamp(0, len(chunk[0])))
            )
        return Prediction(
            *(torch.cat(layer).view_as(normals) for layer in zip(*parts, strict=True))
        )

    def survey(self, points: Tensor, normals: Tensor, offsets: Tensor) -> Context:
        """The context of packed clouds."""
        shifts = _SHIFTS[:1] if self.training else _SHIFTS
        levels = build_pyramid(_describe(points, normals), offsets, _CELL, len(_WIDTHS), shifts)
        skips: list[Tensor] = []
        for level, embed, encode in zip(levels, self.embed, self.encode, strict=True):
            x = torch.cat([level.rows, _contrasts(level)], 1)
            if level.children is not None:
                x = torch.cat([pointops.neighbor_max(skips[-1], level.children), x], 1)
            skips.append(encode(embed(x), level))

        x, light = skips[-1], skips[-1][:, :0]
        for index in reversed(range(len(self.decode))):
            level = levels[index]
            above = interpolate(levels[index + 1], torch.cat([x, light], 1), *level[:2])
            x, light = above.split([x.shape[1], light.shape[1]], 1)
            clues = [_lambert(level.rows, light)] if index < _LIGHT_LEVEL else []
            x = self.merge[index](torch.cat([skips[index], x, *clues], 1))
            x = self.decode[index](x, level)
            if index == _LIGHT_LEVEL:
                light = F.normalize(self.light(x))
        level, x = mean_of_copies(level, torch.cat([light, self.context(x)], 1), len(shifts))
        return Context(level, torch.cat([level.rows[:, _LOOK], x], 1))

    def read(
        self, context: Context, points: Tensor, normals: Tensor, offsets: Tensor
    ) -> Prediction:
        """The result at any points of the surveyed clouds."""
        mask = points[:, :3].isfinite().all(1)
        rows = _describe(points, normals).where(mask[:, None], 0)
        look, light, log_shading, log_albedo, tint, features = interpolate(
            *context, points[:, :3], offsets
        ).split([7, 3, 1, 1, 3, _CONTEXT], 1)
        light = F.normalize(light)
        lambert = _lambert(rows, light)
        clues = [
            features,
            rows[:, 3:],
            lambert,
            _details(rows[:, _LOOK] - look, light),
            log_shading,
        ]
        change, choice = self.head(torch.cat(clues, 1), mask=mask).split(1, 1)
        # Shading follows the normal where albedo is busy, and the colour where albedo is even.
        from_normal, from_color = (
            log_shading + 0.7 * lambert[:, 1:2],
            rows[:, _LOG_GREY] - log_albedo,
        )
        grey = torch.lerp(from_normal, from_color, (2 * choice).sigmoid()) + change
        shading = (grey + 0.2 * (tint - tint.mean(1, keepdim=True))).clamp(-6, 6).exp()
        layers = points[:, 3:] / shading, SHADING_LEVEL * shading, light
        return Prediction(*(layer.where(mask[:, None], 0) for layer in layers))

    def shade_with(self, light: Tensor, normals: Tensor, mask: Tensor | None = None) -> Tensor:
        """The shading that the learned shader expects under a given light."""
        facing = (light * normals).sum(-1, keepdim=True)
        grey = self.shader(torch.cat([light, normals, facing], -1), mask=mask)
        return grey.expand_as(normals)


def _head(widths: Sequence[int]) -> SharedMLP:
    return SharedMLP(widths, norm=[True] * (len(widths) - 2) + [False], last_activation=None)


def _describe(points: Tensor, normals: Tensor) -> Tensor:
    """xyz, normal, log grey, hue and grey."""
    return torch.cat([points[:, :3], normals, describe_color(points[:, 3:])], 1)


def _contrasts(level: Level) -> Tensor:
    """How much each cell's neighbours differ from it, and what brightness changes together with.

    With the normal, it is likely to be shading; with the hue, albedo.
    """
    look, near = level.rows[:, _LOOK].contiguous(), level.neighbors
    steps = F.embedding(near[:, 1:].where(near[:, 1:] >= 0, near[:, :1]), look) - look[:, None]
    with_grey, squares = (steps * steps[..., 3:4]).mean(1), steps.square().mean(1)
    sizes = torch.stack([part.sum(1) for part in squares.split([3, 1, 3], 1)], 1).add_(1e-3).sqrt_()
    slopes = with_grey / sizes[:, 1:2]
    return torch.cat([(8 * slopes[:, [0, 1, 2, 4, 5, 6]]).asinh(), sizes.log() + 2], 1)


def _lambert(rows: Tensor, light: Tensor) -> Tensor:
    """The cosine to the light, and the log shading and albedo that follow from it alone."""
    cosine = (rows[:, _NORMAL] * light).sum(1, keepdim=True)
    log_shading = (1.5 * cosine.relu() + 0.1).log()
    return torch.cat([cosine, log_shading, rows[:, _LOG_GREY] - log_shading], 1)


def _details(difference: Tensor, light: Tensor) -> Tensor:
    """What sets a point's look apart from that of the cells around it."""
    normal, grey, hue = difference.split([3, 1, 3], 1)
    tilt, hue_change = (normal * light).sum(1, keepdim=True), hue.abs().sum(1, keepdim=True)
    return 3 * torch.cat([tilt, grey, grey.abs(), hue, hue_change, hue_change * grey], 1)
