"""What point-net-local is told of a point or a cell. All are (C, N) planes unless they say rows."""

import torch
from torch import Tensor

from pointops.models.base.color import describe_color
from pointops.models.base.planes import transposed
from pointops.models.networks.cellular import lambert_shading
from pointops.models.networks.local.pyramid import Level

# The planes of `describe`. A cell's or a point's look is its normal, log grey and hue.
DESCRIPTION, PLACELESS = 11, slice(3, None)
LOOK, NORMAL, LOG_GREY = slice(3, 10), slice(3, 6), 6
LOOK_PARTS = (3, 1, 3)
CONTRASTS, LAMBERT, DETAILS = 9, 3, 8  # the widths of those functions' results


def describe(planes: Tensor, normals: Tensor) -> Tensor:
    """From the points' planes and rows of normals to xyz, normal, log grey, hue and grey."""
    xyz, color = planes.split(3)
    return torch.cat([xyz, transposed(normals), describe_color(color, 0)])


def contrasts(level: Level) -> Tensor:
    """Rows of how much a cell's neighbours differ from it, and what brightness changes with.

    With the normal, it is likely to be shading; with the hue, albedo.
    """
    look, near = transposed(level.cells.rows)[LOOK], transposed(level.neighbors)
    itself, others = near[0], near[1:]
    others = others.where(others >= 0, itself)
    steps = look.index_select(1, others.flatten()).unflatten(1, others.shape) - look[:, None]
    _, grey_steps, _ = steps.split(LOOK_PARTS)
    with_normal, _, with_hue = (steps * grey_steps).mean(1).split(LOOK_PARTS)
    squares = steps.square().mean(1).split(LOOK_PARTS)
    sizes = torch.stack([part.sum(0) for part in squares]).add(1e-3).sqrt()
    _, grey_size, _ = sizes
    slopes = torch.cat([with_normal, with_hue]) / grey_size
    return transposed(torch.cat([(8 * slopes).asinh(), sizes.log() + 2]))


def lambert(planes: Tensor, light: Tensor) -> Tensor:
    """The cosine to the light, and the log shading and albedo that follow from it alone."""
    cosine = (planes[NORMAL] * light).sum(0)
    log_shading = lambert_shading(cosine)
    return torch.stack([cosine, log_shading, planes[LOG_GREY] - log_shading])


def details(difference: Tensor, light: Tensor) -> Tensor:
    """What sets a point's look apart from that of the cells around it."""
    normal, [grey], hue = difference.split(LOOK_PARTS)
    tilt, hue_change = (normal * light).sum(0), hue.abs().sum(0)
    return 3 * torch.stack([tilt, grey, grey.abs(), *hue, hue_change, hue_change * grey])
