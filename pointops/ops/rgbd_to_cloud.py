from typing import Any, NamedTuple

from torch import Tensor

from pointops.arguments import Batch, as_count
from pointops.backend import launch
from pointops.ops.backproject import FRAME_SCHEMA, allocate_points, cameras_for, frame_inputs
from pointops.ops.estimate_normals import normals_slope
from pointops.ops.registry import Op
from pointops.reference import backproject as reference
from pointops.reference.estimate_normals import estimate_normals


class Cloud(NamedTuple):
    points: Tensor
    normals: Tensor


def rgbd_to_cloud(
    depth: Tensor,
    intrinsics: Any,
    rgb: Tensor | None = None,
    *,
    depth_scale: float = 1.0,
    linearize: bool = False,
    k: int = 16,
) -> Cloud:
    """`backproject`, and (..., H, W, 3) normals equal to `estimate_normals` of each frame."""
    points, normals = _op(
        *frame_inputs(depth, intrinsics, rgb, depth_scale), linearize, as_count(k)
    )
    return Cloud(points.reshape(*depth.shape, points.shape[-1]), normals.reshape(*depth.shape, 3))


def _allocate(*inputs: Any) -> tuple[Tensor, Tensor]:
    points = allocate_points(*inputs)
    return points, points.new_empty((*points.shape[:-1], 3))


def _run(depth: Tensor, intrinsics: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    Batch(depth.flatten(1), None).check_offsets()
    outputs = _allocate(depth, intrinsics, *others)
    launch("rgbd_to_cloud", depth, cameras_for(depth, intrinsics), *others, *outputs)
    return outputs


def _reference(*inputs: Any) -> tuple[Tensor, Tensor]:
    *frame, k = inputs
    points = reference.backproject(*frame)
    normals = estimate_normals(points.flatten(1, 2), None, k, None)
    return points, normals.reshape(*points.shape[:-1], 3)


def _slope(outputs: tuple[Tensor, Tensor], *inputs: Any) -> tuple[Tensor, Tensor]:
    *frame, k = inputs
    _, normals = outputs
    points = reference.points_of(*frame)
    slope = normals_slope(normals.flatten(1, 2), points.flatten(1, 2), None, k)
    return points, slope.reshape(normals.shape)


_op = Op(f"rgbd_to_cloud({FRAME_SCHEMA}, int k) -> (Tensor, Tensor)", _run, _allocate, _reference)
_op.differentiate_as(_slope)
