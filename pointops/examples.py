"""A small call of each op, for the self-test and the tests of what every op owes torch."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import pointops

_CAMERA = torch.tensor([[50.0, 0, 19.5], [0, 52, 14], [0, 0, 1]], dtype=torch.float32, device="cpu")


class OpExample(NamedTuple):
    call: Callable[[Tensor], Any]  # takes (N, 3) rows, with N a multiple of 4
    tolerance: float  # of the relative error, against plain torch or another device
    differentiable: bool = True
    has_backward_kernel: bool = False
    waits: bool = False  # for the device, so that a graph cannot hold it


def thirds(rows: Tensor) -> Tensor:
    """The offsets of two clouds, of one third of the rows and two."""
    return torch.tensor([0, 1, 3], device=rows.device) * len(rows) // 3


# Only powers of two divide alike everywhere, as CUDA multiplies by a number's reciprocal.
def _depth(rows: Tensor) -> Tensor:
    return rows.reshape(-1, math.gcd(rows.numel(), 120)).abs() / 64 + 2


def _backproject(rows: Tensor) -> Tensor:
    color = _depth(rows)[..., None].expand(-1, -1, 3) / 4
    return pointops.backproject(_depth(rows), _CAMERA, color, linearize=True)


def _knn_with_queries(rows: Tensor) -> Any:
    return pointops.knn(rows, 3, 2 * rows, offsets=thirds(rows), query_offsets=thirds(rows))


def _neighbor_max(rows: Tensor) -> Tensor:
    return pointops.neighbor_max(rows.repeat(1, 6), pointops.knn(rows, 4).indices)


def _packed_normals(rows: Tensor) -> Tensor:
    return pointops.estimate_normals(rows, 6, offsets=thirds(rows))


def _oriented(rows: Tensor) -> Tensor:
    return pointops.orient_normals(rows, rows.flip(1), offsets=thirds(rows))


EXAMPLES = {
    "backproject": OpExample(_backproject, 1e-5),
    "rgbd_to_cloud": OpExample(lambda rows: pointops.rgbd_to_cloud(_depth(rows), _CAMERA), 1e-4),
    "knn": OpExample(lambda rows: pointops.knn(rows, 16), 1e-6),
    "knn with queries": OpExample(_knn_with_queries, 1e-6, waits=True),
    "neighbor_max": OpExample(_neighbor_max, 1e-5, has_backward_kernel=True),
    "estimate_normals": OpExample(pointops.estimate_normals, 1e-4),
    "packed normals": OpExample(_packed_normals, 1e-4, waits=True),
    "orient_normals": OpExample(_oriented, 1e-6, differentiable=False, waits=True),
    "voxel_downsample": OpExample(
        lambda rows: pointops.voxel_downsample(rows, 0.9), 1e-6, waits=True
    ),
    "fill_holes": OpExample(
        lambda rows: pointops.fill_holes(rows[None], rows), 1e-5, differentiable=False
    ),
    "smooth_planes": OpExample(
        lambda rows: pointops.smooth_planes(rows, 2.0, [1, 2]), 1e-5, differentiable=False
    ),
    "guided_blur": OpExample(
        lambda rows: pointops.guided_blur(rows[None], rows[None], [1, 2]),
        1e-5,
        differentiable=False,
    ),
}
