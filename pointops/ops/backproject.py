from typing import Any

import torch
from torch import Tensor

from pointops.arguments import as_positive, as_real, as_values, require_same_device, require_tensor
from pointops.backend import launch
from pointops.camera import check_intrinsics
from pointops.ops.registry import Op
from pointops.reference import backproject as reference


def backproject(
    depth: Tensor,
    intrinsics: Any,
    rgb: Tensor | None = None,
    *,
    depth_scale: float = 1.0,
    linearize: bool = False,
) -> Tensor:
    """Turns (..., H, W) depth into (..., H, W, 3) points, or 6 columns with (..., H, W, 3) `rgb`.

    z = depth / depth_scale. A hole (uint16 0 or 65535; a float that is not positive and finite) has
    NaN for x, y, z and keeps its colour. `intrinsics` is one 3x3 matrix or one per frame. Integer
    colour is scaled to 0-1, and `linearize` decodes sRGB. The result is float64 if `depth` is.
    """
    points = _op(*frame_inputs(depth, intrinsics, rgb, depth_scale), linearize)
    return points.reshape(*depth.shape, points.shape[-1])


def frame_inputs(
    depth: Tensor, intrinsics: Any, rgb: Tensor | None, depth_scale: float
) -> tuple[Tensor, Tensor, Tensor | None, float]:
    """Checks a frame and flattens its leading dimensions into one."""
    require_tensor(depth, "depth")
    if depth.dtype != torch.uint16 and not depth.is_floating_point():
        raise TypeError(f"depth must be uint16 or floating point, got {depth.dtype}")
    if depth.dim() < 2:
        raise ValueError(f"depth must be (..., H, W), got {tuple(depth.shape)}")
    depth = depth if depth.dtype == torch.uint16 else as_real(depth, "depth")
    dtype = torch.float64 if depth.dtype == torch.float64 else torch.float32
    frames = depth.shape[:-2]
    flat = (frames.numel(), *depth.shape[-2:])

    intrinsics = as_values(intrinsics, dtype)
    if intrinsics.shape not in ((3, 3), (*frames, 3, 3)):
        raise ValueError(
            f"intrinsics must be one 3x3 matrix or one per frame, got {tuple(intrinsics.shape)} "
            f"for depth {tuple(depth.shape)}"
        )
    if not intrinsics.is_cpu:
        require_same_device(depth, intrinsics, "intrinsics")
    if rgb is not None:
        require_tensor(rgb, "rgb")
        require_same_device(depth, rgb, "rgb")
        if rgb.shape != (*depth.shape, 3):
            raise ValueError(
                f"rgb must be {(*depth.shape, 3)} to match depth, got {tuple(rgb.shape)}"
            )
        if rgb.is_floating_point():
            rgb = rgb.to(dtype)
        elif rgb.dtype not in (torch.uint8, torch.uint16):
            raise TypeError(f"rgb must be uint8, uint16 or floating point, got {rgb.dtype}")
        rgb = rgb.reshape(*flat, 3)
    return (
        depth.reshape(flat),
        intrinsics.reshape(-1, 3, 3),
        rgb,
        as_positive(depth_scale, "depth_scale"),
    )


def allocate_points(depth: Tensor, intrinsics: Tensor, rgb: Tensor | None, *_: object) -> Tensor:
    return depth.new_empty((*depth.shape, 3 if rgb is None else 6), dtype=intrinsics.dtype)


def cameras_for(depth: Tensor, intrinsics: Tensor) -> Tensor:
    """A single matrix stays where it is: kernels take it by value, with no copy to wait for."""
    check_intrinsics(intrinsics)
    return intrinsics if len(intrinsics) == 1 else intrinsics.to(depth.device)


def _run(depth: Tensor, intrinsics: Tensor, rgb: Tensor | None, *settings: object) -> Tensor:
    points = allocate_points(depth, intrinsics, rgb)
    launch("backproject", depth, cameras_for(depth, intrinsics), rgb, *settings, points)
    return points


FRAME_SCHEMA = "Tensor depth, Tensor intrinsics, Tensor? rgb, float depth_scale, bool linearize"
_op = Op(f"backproject({FRAME_SCHEMA}) -> Tensor", _run, allocate_points, reference.backproject)
_op.differentiate_as(lambda _points, *inputs: reference.points_of(*inputs))
