"""Which side of each patch a scanner saw, once the normals within a patch agree.

An object bulges nearly everywhere. A scene is hollow: its surfaces meet in creases, and face its
middle. A patch that is much smaller than its cloud's largest is part of that one's scene.
Each patch is judged on voxel means at its own scale, so neither density nor order matters.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.ops.knn import knn
from pointops.ops.voxel_downsample import voxel_downsample

_CELL = 1 / 8  # of a patch's RMS radius
_RING = 13  # a cell and those around it
_SHARPNESS = 8  # a bend of 1 / this, in radians, counts almost in full
_OBJECT = 0.08  # a cube's bulge is 0.10, and that of a room up to 0.06
_MINOR = 0.25  # of the largest patch's area
_SURROUNDINGS = 16  # cells
# An empty room has the shape of a box. The thinnest deviation tells, in metres or millimetres.
_ROOM_THICKNESS = ((0.8, 8), (800, 8000))
_ROOM_SAMPLE = 1000  # normals
_PARALLEL = 0.93  # a cosine
_BOXY = 0.7  # the share of a room's area that lies along three axes


class _Patches(NamedTuple):
    """A row for each."""

    cloud: Tensor
    area: Tensor
    center: Tensor
    radius: Tensor
    is_room_sized: Tensor


def are_reversed(
    xyz: Tensor, normals: Tensor, areas: Tensor, labels: Tensor, starts: Tensor, up: Tensor | None
) -> Tensor:
    """Of each packed row. `labels` name each row's patch by one of its rows."""
    is_root = labels == torch.arange(len(labels), device=labels.device)
    owners = (is_root.cumsum(0) - 1)[labels]
    order = owners.argsort(stable=True)
    rows = torch.cat([xyz, normals], 1).index_select(0, order).double()
    bounds = F.pad(owners.bincount().cumsum(0), (1, 0))
    clouds = torch.searchsorted(starts, is_root.nonzero()[:, 0], right=True) - 1
    patches = _centered(rows, areas[order], bounds, clouds)
    cells, _, bounds = voxel_downsample(rows, _CELL, offsets=bounds)
    places, facing = cells[:, :3].contiguous(), F.normalize(cells[:, 3:])

    bulge, mean_normal = _bulge(places, facing, bounds), _means(facing, bounds)
    outward = _means((facing * F.normalize(places)).sum(1), bounds)
    # The more open a patch is, the less its bulge says of a solid, and its middle of a hollow.
    openness = mean_normal.norm(dim=1)
    is_object = (bulge.abs() > _OBJECT * (1 + openness / 2)) & ~patches.is_room_sized
    as_scene = _upward(mean_normal, up) * openness**3 - 20 * bulge - outward * (1 - openness**2)
    evidence = bulge.where(is_object, as_scene)

    largest = patches.area.new_zeros(len(starts)).scatter_reduce_(0, clouds, patches.area, "amax")
    is_minor = (patches.area < _MINOR * largest[clouds]) & ~patches.is_room_sized
    if is_minor.any():
        signs = torch.where(evidence < 0, -1, 1).where(~is_minor, 0)
        in_scene = _agreement(patches, signs, places, facing, bounds, len(starts))
        evidence = (in_scene + 5 * bulge).where(is_minor, evidence)
    return (evidence < 0)[owners]


def _centered(rows: Tensor, areas: Tensor, bounds: Tensor, clouds: Tensor) -> _Patches:
    """Moves each patch's positions, in place, to a mean of 0 and an RMS radius of 1."""
    xyz, normals, sizes = rows[:, :3], rows[:, 3:], bounds.diff()
    center = _means(xyz, bounds)
    xyz -= center.repeat_interleave(sizes, 0)
    # The area of a stray's neighbourhood is not surface.
    area = sizes * _means(areas.clamp(min=1e-300).log(), bounds).exp()
    radius = _means(xyz.square().sum(1), bounds).sqrt().clamp(min=1e-300)
    is_room_sized = torch.zeros_like(radius, dtype=torch.bool)
    could_be_room = (radius > _ROOM_THICKNESS[0][0]) & (sizes > _ROOM_SAMPLE)
    for patch in could_be_room.nonzero()[:, 0].tolist():
        own = slice(*bounds[patch : patch + 2].tolist())
        is_room_sized[patch] = _is_room_sized_box(xyz[own], normals[own])
    xyz /= radius.repeat_interleave(sizes)[:, None]
    return _Patches(clouds, area, center, radius, is_room_sized)


def _is_room_sized_box(xyz: Tensor, normals: Tensor) -> bool:
    thickness = float(torch.linalg.eigvalsh(xyz.T @ xyz / len(xyz))[0].clamp(min=0).sqrt())
    if not any(low < thickness < high for low, high in _ROOM_THICKNESS):
        return False
    left = normals[:: len(normals) // _ROOM_SAMPLE]
    count = len(left)
    for _ in range(3):
        are_parallel = (left @ left.T).abs() > _PARALLEL
        left = left[~are_parallel[are_parallel.sum(1).argmax()]] if len(left) else left
    return len(left) < (1 - _BOXY) * count


def _bulge(places: Tensor, normals: Tensor, bounds: Tensor) -> Tensor:
    """The share of each patch that is convex in every direction, less the concave share."""
    ring = knn(places, _RING, offsets=bounds).indices
    ring = ring.where(ring >= 0, ring[:, :1])[:, 1:]
    steps = F.normalize(places[ring] - places[:, None], dim=2)
    bends = ((normals[ring] - normals[:, None]) * steps).sum(2)
    return _means((_SHARPNESS * bends).tanh().mean(1) ** 5, bounds)


def _upward(mean_normal: Tensor, up: Tensor | None) -> Tensor:
    """Near zero, unless a patch is level as a whole."""
    axes = torch.eye(3).to(mean_normal)[1:] if up is None else F.normalize(up[None])
    cosines = F.normalize(mean_normal) @ axes.T
    return (cosines**21).sum(1)


def _agreement(
    patches: _Patches, signs: Tensor, places: Tensor, normals: Tensor, bounds: Tensor, clouds: int
) -> Tensor:
    """How well each patch of sign 0 faces as its surroundings do, and toward their open space."""
    owners = torch.repeat_interleave(bounds.diff())
    xyz = patches.center[owners] + patches.radius[owners, None] * places
    eyes = patches.center + (signs * patches.radius)[:, None] * _means(normals, bounds)
    known, asking = (signs[owners] != 0).nonzero()[:, 0], (signs[owners] == 0).nonzero()[:, 0]
    numbers = torch.arange(clouds, device=xyz.device)
    starts, query_starts = (
        torch.searchsorted(patches.cloud[owners[cells]], numbers) for cells in (known, asking)
    )
    near = knn(
        xyz[known], _SURROUNDINGS, xyz[asking], offsets=starts, query_offsets=query_starts
    ).indices
    near = known[near.where(near >= 0, near[:, :1])]
    around = (normals[near] * signs[owners[near], None]).mean(1)
    toward_eye = F.normalize(eyes[owners[near[:, 0]]] - xyz[asking], eps=1e-300)
    agreement = torch.zeros_like(xyz[:, 0])
    agreement[asking] = (normals[asking] * (0.5 * around + toward_eye)).sum(1)
    return _means(agreement, bounds)


def _means(values: Tensor, bounds: Tensor) -> Tensor:
    return torch.segment_reduce(values, "mean", offsets=bounds)
