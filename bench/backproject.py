from functools import partial
from typing import Any

import numpy as np
import torch

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import DEPTH_SCALE, Frame, Inputs

SUITE = Suite()


def cases(inputs: Inputs) -> list[Case]:
    return [case(frame) for frame in inputs.frames()]


def case(frame: Frame) -> Case:
    def measured_xyz(points: torch.Tensor) -> np.ndarray:
        return points.cpu().numpy()[frame.measured(), :3]

    def error(xyz: np.ndarray) -> float:
        v, u = np.nonzero(frame.measured())
        rays = np.linalg.solve(frame.intrinsics, np.stack([u, v, np.ones_like(u)])).T
        return float(np.abs(xyz - rays * frame.depth[v, u, None] / DEPTH_SCALE).max())

    contestants = [
        Contestant("pointops", partial(ours, pointops.backproject, frame), measured_xyz, "ours"),
        Contestant("torch", partial(in_torch, frame), measured_xyz),
        Contestant(
            "Open3D",
            partial(open3d_cloud, frame),
            lambda cloud: np.array(cloud.points),
            needs=("open3d",),
        ),
        Contestant(
            "Open3D tensor",
            partial(_open3d_tensor, frame),
            partial(_in_pixel_order, frame),
            needs=("open3d",),
        ),
    ]
    return Case(f"{frame.size} with colour", contestants, error, "largest, in metres")


def ours(op: Any, frame: Frame, device: str = "cpu") -> Call:
    depth, intrinsics, rgb = map(torch.tensor, (frame.depth, frame.intrinsics, frame.rgb))
    return partial(
        op, depth.to(device), intrinsics.float(), rgb.to(device), depth_scale=DEPTH_SCALE
    )


def in_torch(frame: Frame, device: str = "cpu") -> Call:
    depth, rgb = (torch.tensor(x, device=device) for x in (frame.depth, frame.rgb))
    (fx, _, cx), (_, fy, cy), _ = frame.intrinsics.tolist()

    def call() -> torch.Tensor:
        z = depth.float()
        z = z.masked_fill_((z == 0) | (z == 65535), torch.nan).div_(DEPTH_SCALE)
        v, u = (torch.arange(side, device=device) for side in z.shape)
        xyz = torch.stack([(u - cx) / fx * z, (v[:, None] - cy) / fy * z, z], -1)
        return torch.cat([xyz, rgb / 255], -1)

    return call


def open3d_cloud(frame: Frame) -> Call:
    import open3d
    from open3d import geometry

    images = geometry.Image(frame.rgb), geometry.Image(frame.depth)
    camera = open3d.camera.PinholeCameraIntrinsic(*frame.depth.shape[::-1], frame.intrinsics)
    rgbd = partial(
        geometry.RGBDImage.create_from_color_and_depth, *images, DEPTH_SCALE, 65.5345, False
    )
    return lambda: geometry.PointCloud.create_from_rgbd_image(rgbd(), camera)


def _open3d_tensor(frame: Frame) -> Call:
    from open3d import core
    from open3d.t import geometry

    rgbd = geometry.RGBDImage(
        geometry.Image(core.Tensor(frame.rgb)), geometry.Image(core.Tensor(frame.depth))
    )
    create = geometry.PointCloud.create_from_rgbd_image
    return partial(
        create, rgbd, core.Tensor(frame.intrinsics), depth_scale=DEPTH_SCALE, depth_max=65.5345
    )


def _in_pixel_order(frame: Frame, cloud: Any) -> np.ndarray:
    xyz = cloud.point.positions.numpy()
    u, v, _ = np.rint(frame.intrinsics @ (xyz / xyz[:, 2:]).T)
    return xyz[np.lexsort((u, v))]
