"""PoInt-Net with local context: a U-shaped network on a pyramid of voxel means.

The context is computed on a few thousand cells, whatever the cloud's size. Each point then reads
it, and a small MLP gives that point's shading. Albedo is colour over shading. Work on
single points is done on (C, N) planes.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops
from pointops import InputError
from pointops.models.base.cells import (
    Cells,
    Level,
    Shifts,
    build_pyramid,
    cell_means,
    interpolate,
    mean_of_copies,
    merged_cells,
)
from pointops.models.base.chunks import LARGE_CHUNK, SMALL_CHUNK, Stream
from pointops.models.base.color import describe_color
from pointops.models.base.planes import has_position, transposed, unit_planes
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.local.mixing import Stage
from pointops.models.networks.prediction import SHADING_LEVEL, Prediction, check_inputs
from pointops.nn import Freezable, SharedMLP

_CELL = 0.04  # of the finest level: about a fiftieth of a prepared frame's width
_MOST_CELLS = 40_000  # of 15 KB each; a frame has about 4,000, and a filled cube 35,000
_WIDTHS = (32, 64, 96, 128)
_LIGHT_LEVEL = 2  # attention and the light direction start at this level
_CONTEXT = 20  # features that each point reads
# Where the voxels happen to fall moves albedo by several percent, so inference takes the mean over
# four placements. They differ at every level, and keep flat walls off the voxels' boundaries.
_SHIFTS = (
    (0.006, 0.007, 0.005),
    (0.216, 0.107, 0.135),
    (0.106, 0.257, 0.225),
    (0.156, 0.197, 0.075),
)
# The planes of `_describe`. A cell's or a point's look is its normal, log grey and hue.
_COLUMNS, _LOOK, _NORMAL, _LOG_GREY = 11, slice(3, 10), slice(3, 6), 6
_CONTRASTS, _LAMBERT, _DETAILS = 9, 3, 8  # the widths of those functions' results


class Context(NamedTuple):
    cells: Cells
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
        self.light = SharedMLP.head([_WIDTHS[_LIGHT_LEVEL], 64, 3])
        self.context = SharedMLP.head([_WIDTHS[0], 5 + _CONTEXT])
        self.head = SharedMLP.head([_CONTEXT + _COLUMNS - 3 + _LAMBERT + _DETAILS + 1, 48, 32, 2])
        self.shader = SharedMLP.head([7, 32, 32, 1])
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
            raise InputError(f"offsets go with packed (N, 6) points, got {tuple(points.shape)}")
        starts = torch.as_tensor(offsets, device=points.device)
        rows, facing = points.reshape(-1, 6), normals.reshape(-1, 3)
        context, parts = self.survey(rows, facing, starts), []
        step = max(len(rows), 1) if self.training else LARGE_CHUNK if rows.is_cuda else SMALL_CHUNK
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
        rows = _described_rows(points, normals)
        return self._context(cell_means(rows, offsets, _CELL, shifts), shifts)

    def survey_parts(self, parts: Iterable[tuple[Tensor, Tensor]], stream: Stream) -> Context:
        """The context of one cloud, from parts of its points and normals, in bounded memory."""
        rows = (_described_rows(*part) for part in parts)
        return self._context(merged_cells(rows, _CELL, _SHIFTS, _MOST_CELLS, stream), _SHIFTS)

    def _context(self, finest: list[Cells], shifts: Shifts) -> Context:
        levels = build_pyramid(finest, shifts, len(_WIDTHS))
        skips: list[Tensor] = []
        for level, embed, encode in zip(levels, self.embed, self.encode, strict=True):
            x = torch.cat([level.cells.rows, _contrasts(level)], 1)
            if level.children is not None:
                x = torch.cat([pointops.neighbor_max(skips[-1], level.children), x], 1)
            skips.append(encode(embed(x), level))

        x, light = skips[-1], skips[-1][:, :0]
        for index in reversed(range(len(self.decode))):
            level = levels[index]
            above = interpolate(levels[index + 1].cells, torch.cat([x, light], 1), *level.cells[:2])
            x, light = above.split([x.shape[1], light.shape[1]], 1)
            clues = [_lambert(level.cells.rows.T, light.T).T] if index < _LIGHT_LEVEL else []
            x = self.merge[index](torch.cat([skips[index], x, *clues], 1))
            x = self.decode[index](x, level)
            if index == _LIGHT_LEVEL:
                light = F.normalize(self.light(x))
        cells, x = mean_of_copies(level, torch.cat([light, self.context(x)], 1), len(shifts))
        return Context(cells, torch.cat([cells.rows[:, _LOOK], x], 1))

    def read(
        self, context: Context, points: Tensor, normals: Tensor, offsets: Tensor
    ) -> Prediction:
        """The result at any points of the surveyed clouds."""
        planes = transposed(points)
        own, mask = _describe(planes, normals), has_position(planes.T)
        own = own.nan_to_num(0) if self.training else own  # the head's mask hides them otherwise
        near = transposed(interpolate(*context, points, offsets))
        look, light, [log_shading], [log_albedo], tint, features = near.split(
            [7, 3, 1, 1, 3, _CONTEXT]
        )
        light = unit_planes(light, 1e-12)
        lambert = _lambert(own, light)
        details = _details(own[_LOOK] - look, light)
        clues = torch.cat([features, own[3:], lambert, details, log_shading[None]])
        change, choice = transposed(self.head(transposed(clues), mask=mask))
        # Shading follows the normal where albedo is busy, and the colour where albedo is even.
        from_normal, from_color = log_shading + 0.7 * lambert[1], own[_LOG_GREY] - log_albedo
        grey = torch.lerp(from_normal, from_color, (2 * choice).sigmoid()) + change
        shading = (grey + 0.2 * (tint - tint.mean(0))).clamp(-6, 6).exp()
        layers = planes[3:] / shading, SHADING_LEVEL * shading, light
        return Prediction(*(transposed(layer.where(mask, 0)) for layer in layers))

    def shade_with(self, light: Tensor, normals: Tensor, mask: Tensor | None = None) -> Tensor:
        """The shading that the learned shader expects under a given light."""
        facing = (light * normals).sum(-1, keepdim=True)
        grey = self.shader(torch.cat([light, normals, facing], -1), mask=mask)
        return grey.expand_as(normals)


def _describe(planes: Tensor, normals: Tensor) -> Tensor:
    """From the points' planes to those of xyz, normal, log grey, hue and grey."""
    return torch.cat([planes[:3], transposed(normals), describe_color(planes[3:], 0)])


def _described_rows(points: Tensor, normals: Tensor) -> Tensor:
    return transposed(_describe(transposed(points), normals))


def _contrasts(level: Level) -> Tensor:
    """How much each cell's neighbours differ from it, and what brightness changes together with.

    With the normal, it is likely to be shading; with the hue, albedo.
    """
    look, near = transposed(level.cells.rows)[_LOOK], transposed(level.neighbors)
    near = near[1:].where(near[1:] >= 0, near[0])
    steps = look.index_select(1, near.flatten()).unflatten(1, near.shape) - look[:, None]
    with_grey, squares = (steps * steps[3]).mean(1), steps.square().mean(1)
    sizes = torch.stack([part.sum(0) for part in squares.split([3, 1, 3])]).add(1e-3).sqrt()
    slopes = torch.cat([with_grey[:3], with_grey[4:]]) / sizes[1]
    return transposed(torch.cat([(8 * slopes).asinh(), sizes.log() + 2]))


def _lambert(planes: Tensor, light: Tensor) -> Tensor:
    """The cosine to the light, and the log shading and albedo that follow from it alone."""
    cosine = (planes[_NORMAL] * light).sum(0)
    log_shading = (1.5 * cosine.relu() + 0.1).log()
    return torch.stack([cosine, log_shading, planes[_LOG_GREY] - log_shading])


def _details(difference: Tensor, light: Tensor) -> Tensor:
    """What sets a point's look apart from that of the cells around it."""
    normal, [grey], hue = difference.split([3, 1, 3])
    tilt, hue_change = (normal * light).sum(0), hue.abs().sum(0)
    return 3 * torch.stack([tilt, grey, grey.abs(), *hue, hue_change, hue_change * grey])
