"""TLPNet on an image of any size.

The networks see the image at their working size. TRNet's rules and LPSNet's correction are
then stretched over the full image and applied to its own pixels, a tile at a time.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from pointops.models.base.color import is_lit, linear_color
from pointops.models.base.resizing import bounding_box, resized, stretched, uncovered
from pointops.models.base.statistics import sample_lit_rows
from pointops.models.inputs.frame import Photo
from pointops.models.inputs.preparation import exposed, exposure_gain
from pointops.models.networks.choice import fastest_precision
from pointops.models.networks.prediction import SHADING_LEVEL
from pointops.models.networks.tlpnet import MULTIPLE, TLPNet
from pointops.models.networks.tlpnet.reflectance import quotient

_TILE = (1 << 16, 1 << 23)  # pixels: within a CPU's cache, or 1 GB on a GPU
_TILE_WIDTH = 8192
_LONGEST = 8  # the working size's sides, in sides of a square


def split_photo(photo: Photo, network: TLPNet) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Albedo and shading at no particular scale, a sample of their rows, and its summed colour."""
    settings = network.preparation
    albedo, shading = (photo.rgb.new_zeros(photo.rgb.shape, dtype=torch.float32) for _ in range(2))
    box, are_lit = bounding_box(photo.mask), torch.zeros_like(photo.mask)
    rgb, mask, color = photo.rgb[box], photo.mask[box], albedo[box]  # albedo is the colour at first
    is_masked = not mask.all()
    for tile in _tiles(mask):
        color[tile] = linear_color(rgb[tile], photo.is_srgb)
        if is_masked:
            color[tile].masked_fill_(~mask[tile][..., None], 0)
        are_lit[box][tile] = is_lit(color[tile], 2, photo.is_srgb)
    sample = sample_lit_rows(are_lit, photo.mask)
    sampled = albedo.flatten(0, 1)[sample]
    gain = exposure_gain(sampled, settings)
    for tile in _tiles(mask):
        color[tile] = exposed(color[tile], gain, settings)

    fields = _fields(color, mask, network)
    for tile in _tiles(mask):
        rules, correction = stretched(fields, mask.shape, tile).split([7, 3], 1)
        planes = color[tile].permute(2, 0, 1)[None].contiguous()
        ratio = quotient(rules, planes)
        color[tile] = planes.div_(ratio)[0].permute(1, 2, 0)
        shading[box][tile] = ratio.mul_(correction).mul_(mask[tile])[0].permute(1, 2, 0)
    return albedo.flatten(0, 1), shading.flatten(0, 1), sample, sampled.clamp(min=0).sum()


def _fields(color: Tensor, mask: Tensor, network: TLPNet) -> Tensor:
    """At the working size: TRNet's rules, and LPSNet's shading over the quotient."""
    side = network.preparation.side
    scale = side / mask.numel() ** 0.5
    size = [
        min(max(round(scale * length / MULTIPLE), 1) * MULTIPLE, _LONGEST * side)
        for length in mask.shape
    ]
    small = uncovered(torch.cat([resized(x, *size) for x in (color, mask[..., None].float())], -1))
    planes = (
        small[None, ..., :3].to(next(network.parameters()).dtype).permute(0, 3, 1, 2).contiguous()
    )
    with fastest_precision(planes):
        rules, ratio = network.divide(planes)
        shading = network.shade(planes, ratio)
    has_color = planes.sum(1, keepdim=True) > 0
    correction = (shading / (SHADING_LEVEL * ratio)).clamp(0.5, 2).where(has_color, 1)
    return torch.cat([rules, correction], 1).float().contiguous()


def _tiles(mask: Tensor) -> Iterator[tuple[slice, slice]]:
    height, width = mask.shape
    rows = _TILE[mask.is_cuda] // min(width, _TILE_WIDTH)
    for top in range(0, height, rows):
        for left in range(0, width, _TILE_WIDTH):
            yield slice(top, top + rows), slice(left, left + _TILE_WIDTH)
