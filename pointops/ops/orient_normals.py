from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.arguments import Batch, Offsets, as_points, as_real, as_values, require_same_device
from pointops.backend import launch
from pointops.errors import InputError
from pointops.ops.front_sides import are_reversed
from pointops.ops.knn import knn
from pointops.ops.registry import Op
from pointops.reference import orient_normals as reference

_NEIGHBORS = 9  # with the point itself; more would reach through thin things
_MOST_ROWS = 2**30  # a link holds a row and a sign in 31 bits


def orient_normals(
    points: Tensor, normals: Tensor, *, offsets: Offsets = None, up: Any = None
) -> Tensor:
    """`normals` with consistent signs: out of an object, into a room, up from terrain.

    Terrain whose shape does not tell its sides apart faces `up`, by default +z or +y. A normal that
    is zero or not finite, or that belongs to an absent point, stays as it is.
    """
    batch = as_points(points, offsets)
    facing = as_real(normals, "normals")
    require_same_device(points, normals, "normals")
    if normals.shape != (*points.shape[:-1], 3):
        raise ValueError(f"normals must be {(*points.shape[:-1], 3)}, got {tuple(normals.shape)}")
    if up is not None:
        up = as_values(up, torch.float64, points.device).detach()
        if up.shape != (3,):
            raise ValueError(f"up must be (3,), got {tuple(up.shape)}")
    flips = _op(batch.rows.detach(), batch.offsets, facing.detach().reshape(-1, 3), up)
    return normals.where(~flips.reshape(*points.shape[:-1], 1), -normals)


def _flips(
    join: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]],
    points: Tensor,
    offsets: Tensor | None,
    normals: Tensor,
    up: Tensor | None,
) -> Tensor:
    batch = Batch(points, offsets)
    batch.check_offsets()
    if len(normals) > _MOST_ROWS:
        raise InputError(f"one call orients at most {_MOST_ROWS:,} normals")
    xyz, normals = points.flatten(0, 1)[:, :3], F.normalize(normals.to(points.dtype), eps=1e-30)
    counts = xyz.isfinite().all(1) & (normals.square().sum(1) > 0.5)
    flips, rows = torch.zeros_like(counts), counts.nonzero()[:, 0]
    if len(rows) == 0:
        return flips
    xyz, normals = xyz.index_select(0, rows), normals.index_select(0, rows)
    starts = torch.searchsorted(rows, batch.starts())
    distances, neighbors = knn(xyz, _NEIGHBORS, offsets=starts)
    patches, differs = join(xyz, normals, neighbors)
    normals = normals.where(~differs[:, None], -normals)
    areas = torch.pi / _NEIGHBORS * distances[:, -1].double().nan_to_num(posinf=0).square()
    flips[rows] = differs ^ are_reversed(xyz, normals, areas, patches, starts, up)
    return flips


def _join_patches(points: Tensor, normals: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    edges, votes = neighbors.new_empty((2, neighbors.numel()))
    launch("vote_on_signs", points, normals, neighbors, edges, votes)
    links = torch.arange(0, 2 * len(points), 2, dtype=torch.int32, device=points.device)
    while True:
        launch("join_patches", edges, votes, links)
        if not (left := int(votes.count_nonzero())):
            return (links >> 1).long(), (links & 1).bool()
        table = edges.new_zeros((2, left + left // 4 + 1))
        launch("sum_votes", edges, votes, *table)
        edges, votes = table


_op = Op(
    "orient_normals(Tensor points, Tensor? offsets, Tensor normals, Tensor? up) -> Tensor",
    partial(_flips, _join_patches),
    lambda points, offsets, normals, up: normals.new_empty(normals.shape[0], dtype=torch.bool),
    partial(_flips, reference.join_patches),
    tags=(torch.Tag.cudagraph_unsafe,),  # it waits for the number of patches
)
