import functools
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs, K

SUITE = Suite()
ERROR_MEANING = "largest angle to float64 in degrees, over points with no tie and a clear plane"


def cases(inputs: Inputs) -> list[Case]:
    return [case(cloud, inputs) for cloud in inputs.shuffled_clouds()]


def case(cloud: np.ndarray, inputs: Inputs, k: int = K) -> Case:
    ours = Contestant(
        "pointops", partial(_ours, cloud, k), lambda found: found.cpu().numpy(), "ours"
    )
    name = f"{len(cloud):,} shuffled points, k={k}"
    return Case(name, [ours, *peers(cloud, inputs, k)], angle_error(cloud, k), ERROR_MEANING)


def peers(cloud: np.ndarray, inputs: Inputs, k: int) -> list[Contestant]:
    return [
        Contestant(
            "Open3D",
            partial(_open3d, cloud, k),
            lambda result: np.array(result.normals),
            needs=("open3d",),
        ),
        Contestant(
            "Open3D tensor",
            partial(_open3d_tensor, cloud, k),
            lambda result: result.point.normals.numpy(),
            needs=("open3d",),
        ),
        Contestant(
            "small_gicp",
            partial(_small_gicp, cloud, k, inputs.threads),
            lambda result: result.normals()[:, :3],
            needs=("small_gicp",),
        ),
    ]


def angle_error(cloud: np.ndarray, k: int = K) -> Callable[[np.ndarray], float]:
    @functools.cache
    def truth() -> tuple[np.ndarray, np.ndarray]:
        distances, indices = KDTree(cloud).query(cloud, k + 1, workers=-1)
        centered = cloud.astype(np.float64)[indices[:, :k]]
        centered -= centered.mean(1, keepdims=True)
        values, vectors = np.linalg.eigh(centered.transpose(0, 2, 1) @ centered)
        untied = distances[:, k] > 1.0001 * distances[:, k - 1]
        return vectors[..., 0], untied & (values[:, 1] - values[:, 0] > 0.01 * values[:, 2])

    def error(normals: np.ndarray) -> float:
        expected, clear = truth()
        sines = np.linalg.norm(np.cross(normals, expected), axis=1)
        return float(
            np.degrees(np.arctan2(sines, np.abs((normals * expected).sum(1)) - 1e-30))[clear].max()
        )

    return error


def _ours(cloud: np.ndarray, k: int) -> Call:
    return partial(pointops.estimate_normals, torch.tensor(cloud), k)


def _open3d(cloud: np.ndarray, k: int) -> Call:
    import open3d

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.astype(np.float64)))
    return lambda: (points.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(k)), points)[1]


def _open3d_tensor(cloud: np.ndarray, k: int) -> Call:
    import open3d

    points = open3d.t.geometry.PointCloud(open3d.core.Tensor(cloud))
    return lambda: (points.estimate_normals(k), points)[1]


def _small_gicp(cloud: np.ndarray, k: int, threads: int) -> Call:
    import small_gicp

    points = small_gicp.PointCloud(cloud.astype(np.float64))

    def call() -> object:
        tree = small_gicp.KdTree(points, num_threads=threads)
        small_gicp.estimate_normals(points, tree, num_neighbors=k, num_threads=threads)
        return points

    return call
