import torch
from torch import Tensor

from pointops.camera import check_intrinsics
from pointops.color import decode_srgb
from pointops.depth import is_measured


def backproject(
    depth: Tensor, intrinsics: Tensor, rgb: Tensor | None, depth_scale: float, linearize: bool
) -> Tensor:
    check_intrinsics(intrinsics)
    return points_of(depth, intrinsics, rgb, depth_scale, linearize)


def points_of(
    depth: Tensor, intrinsics: Tensor, rgb: Tensor | None, depth_scale: float, linearize: bool
) -> Tensor:
    dtype = intrinsics.dtype
    matrix = intrinsics.to(depth.device)[..., None, None]
    measured = is_measured(depth)
    # CUDA rounds as the kernels do only if a divisor is on the device; a number it inverts first.
    z = depth.to(dtype).where(measured, 0) / matrix.new_full((), depth_scale)
    v, u = (torch.arange(size, dtype=dtype, device=depth.device) for size in depth.shape[1:])
    ray_y = (v[:, None] - matrix[:, 1, 2]) / matrix[:, 1, 1]
    ray_x = (u - matrix[:, 0, 2] - matrix[:, 0, 1] * ray_y) / matrix[:, 0, 0]
    xyz = torch.stack([ray_x * z, ray_y * z, z], -1).where(measured[..., None], torch.nan)
    if rgb is None:
        return xyz
    if not rgb.is_floating_point():
        rgb = rgb.to(dtype) / matrix.new_full((), torch.iinfo(rgb.dtype).max)
    return torch.cat([xyz, decode_srgb(rgb) if linearize else rgb], -1)
