"""Resizing of masked images, in which pixels outside the mask never leak into those inside."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops import InputError

_LEAST_COVERAGE = 1e-6
_LONGEST = 8  # a working size's sides, in sides of a square
_WIDEST_FILTER = 32  # in pixels; on CUDA, its weights must fit in shared memory


def bounding_box(mask: Tensor) -> tuple[slice, slice]:
    """The rows and columns that an (H, W) mask spans."""
    rows, columns = mask.any(1).nonzero(), mask.any(0).nonzero()
    if len(rows) == 0:
        raise InputError("the mask holds no pixel")
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def working_size(shape: Sequence[int], side: int, multiple: int) -> tuple[int, int]:
    """About the area of a square of that side, in about the proportions of `shape`."""
    scale = side / math.prod(shape) ** 0.5
    height, width = (
        min(max(round(scale * length / multiple), 1), _LONGEST * side // multiple) * multiple
        for length in shape
    )
    return height, width


def resized(layers: Tensor, height: int, width: int) -> Tensor:
    """`resized_planes` for (H, W, C) values."""
    return resized_planes(layers.permute(2, 0, 1)[None], height, width)[0].permute(1, 2, 0)


def resized_planes(planes: Tensor, height: int, width: int) -> Tensor:
    """(B, C, H, W) values, filtered so that fine patterns leave no false ones."""
    old_height, old_width = planes.shape[2:]
    most = min(old_height, _WIDEST_FILTER * height), min(old_width, _WIDEST_FILTER * width)
    if most != (old_height, old_width):
        planes = F.adaptive_avg_pool2d(planes, most)
    return F.interpolate(planes, (height, width), mode="bilinear", antialias=True)


def uncovered(layers: Tensor, least: float = _LEAST_COVERAGE) -> Tensor:
    """Resampled layers whose last channel was their mask, as means over that mask alone."""
    coverage = layers[..., -1:]
    return layers * torch.where(coverage > least, coverage.reciprocal(), 0)


def stretched(planes: Tensor, shape: Sequence[int], tile: tuple[slice, slice]) -> Tensor:
    """One tile of (1, C, h, w) planes, as bilinear resizing to `shape` would give it."""
    rows, columns = (
        _places(count, length, part, planes.device)
        for count, length, part in zip(planes.shape[2:], shape, tile, strict=True)
    )
    # Picking columns is slow, so it comes first, on the few rows that the tile needs.
    on_host = (
        rows if rows.is_cpu else _places(planes.shape[2], shape[0], tile[0], torch.device("cpu"))
    )
    top, bottom = int(on_host[0]), int(on_host[-1]) + 2
    return _between(_between(planes[:, :, top:bottom], 3, columns), 2, rows - top)


def _places(count: int, length: int, part: slice, device: torch.device) -> Tensor:
    pixels = torch.arange(*part.indices(length), dtype=torch.float64, device=device)
    return ((pixels + 0.5) * (count / length) - 0.5).clamp(0, count - 1)


def _between(planes: Tensor, dim: int, places: Tensor) -> Tensor:
    before, share = places.long(), places.frac().to(planes.dtype).view(-1, *[1] * (3 - dim))
    after = (before + 1).clamp(max=planes.shape[dim] - 1)
    return planes.index_select(dim, before).lerp_(planes.index_select(dim, after), share)
