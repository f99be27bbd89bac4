from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs

SUITE = Suite()
VOXEL = 0.03


def cases(inputs: Inputs) -> list[Case]:
    clouds = [("points in pixel order", inputs.frame.cloud())]
    clouds += [("shuffled points", cloud) for cloud in inputs.shuffled_clouds()]
    return [case(cloud, inputs, VOXEL, f"{len(cloud):,} {kind}, 3 cm") for kind, cloud in clouds]


def case(cloud: np.ndarray, inputs: Inputs, size: float, name: str = "") -> Case:
    def error(means: np.ndarray) -> float:
        xyz = cloud.astype(np.float64)
        cell = np.unique(np.floor(xyz / size), axis=0, return_inverse=True)[1].ravel()
        exact = (
            np.stack([np.bincount(cell, axis) for axis in xyz.T], 1) / np.bincount(cell)[:, None]
        )
        return float(KDTree(means).query(exact)[0].max())

    contestants = [
        Contestant(
            "pointops",
            partial(_ours, cloud, size),
            lambda result: result.points.cpu().numpy(),
            "ours",
        ),
        Contestant("torch", partial(in_torch, cloud, size), lambda means: means.cpu().numpy()),
        Contestant(
            "Open3D",
            partial(_open3d, cloud, size),
            lambda result: np.array(result.points),
            needs=("open3d",),
        ),
        Contestant(
            "Open3D tensor",
            partial(_open3d_tensor, cloud, size),
            lambda result: result.point.positions.numpy(),
            needs=("open3d",),
        ),
        Contestant(
            "small_gicp",
            partial(_small_gicp, cloud, size, inputs.threads),
            lambda result: result.points()[:, :3],
            needs=("small_gicp",),
        ),
    ]
    return Case(
        name,
        contestants,
        error,
        "farthest exact mean, in metres (peers may shift or round the grid)",
    )


def _ours(cloud: np.ndarray, size: float) -> Call:
    return partial(pointops.voxel_downsample, torch.tensor(cloud), size)


def in_torch(cloud: np.ndarray, size: float, device: str = "cpu") -> Call:
    points = torch.tensor(cloud, device=device)

    def call() -> torch.Tensor:
        x, y, z = ((points / size).floor().long() + 2**20).unbind(1)
        _, cell, counts = (x << 42 | y << 21 | z).unique(return_inverse=True, return_counts=True)
        return points.new_zeros((len(counts), 3)).index_add_(0, cell, points) / counts[:, None]

    return call


def _open3d(cloud: np.ndarray, size: float) -> Call:
    import open3d

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.astype(np.float64)))
    return partial(points.voxel_down_sample, size)


def _open3d_tensor(cloud: np.ndarray, size: float) -> Call:
    import open3d

    return partial(open3d.t.geometry.PointCloud(open3d.core.Tensor(cloud)).voxel_down_sample, size)


def _small_gicp(cloud: np.ndarray, size: float, threads: int) -> Call:
    import small_gicp

    points = small_gicp.PointCloud(cloud.astype(np.float64))
    return partial(small_gicp.voxelgrid_sampling, points, size, num_threads=threads)
