"""Every contestant builds its index inside the timed call."""

import functools
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import SMALL_CLOUD, Inputs, K

SUITE = Suite()
_FEW = 4096  # points, for which all distances fit in memory


def cases(inputs: Inputs) -> list[Case]:
    return [case(cloud, inputs) for cloud in inputs.shuffled_clouds()]


def case(cloud: np.ndarray, inputs: Inputs, k: int = K) -> Case:
    truth = functools.cache(lambda: KDTree(cloud).query(cloud, k, workers=-1)[0])
    contestants = [
        Contestant(
            "pointops", partial(_ours, cloud, k), lambda result: result[0].cpu().numpy(), "ours"
        ),
        Contestant(
            "pykdtree",
            partial(_pykdtree, cloud, k),
            lambda result: np.sqrt(result[0]),
            needs=("pykdtree",),
        ),
        Contestant(
            "Open3D",
            partial(in_open3d, cloud, k),
            lambda result: np.sqrt(result[1].numpy()),
            needs=("open3d",),
        ),
        Contestant(
            "small_gicp",
            partial(_small_gicp, cloud, k, inputs.threads),
            lambda result: np.sqrt(result[1]),
            needs=("small_gicp",),
        ),
    ]
    if len(cloud) <= SMALL_CLOUD:  # brute force
        contestants.append(
            Contestant(
                "PyKeOps",
                partial(in_pykeops, cloud, k),
                lambda result: result[0].sqrt().cpu().numpy(),
                needs=("pykeops",),
            )
        )
    if cloud.shape[-2] <= _FEW:
        contestants.append(
            Contestant("torch", partial(_cdist, cloud, k), lambda found: found[0].numpy())
        )
    return Case(
        f"{len(cloud):,} shuffled points, k={k}",
        contestants,
        lambda distances: float(np.abs(distances - truth()).max()),
        "largest difference from float64 distances, in metres",
    )


def _ours(cloud: np.ndarray, k: int) -> Call:
    return partial(pointops.knn, torch.tensor(cloud), k)


def _cdist(cloud: np.ndarray, k: int) -> Call:
    points = torch.tensor(cloud)
    return lambda: torch.cdist(points, points).topk(k, largest=False)


def _pykdtree(cloud: np.ndarray, k: int) -> Call:
    from pykdtree import kdtree

    return lambda: kdtree.KDTree(cloud).query(cloud, k, sqr_dists=True)


def in_open3d(cloud: np.ndarray, k: int, device: str = "cpu") -> Call:
    from open3d import core

    points = core.Tensor(cloud, device=core.Device(f"{device.upper()}:0"))

    def call() -> object:
        search = core.nns.NearestNeighborSearch(points)
        search.knn_index()
        return search.knn_search(points, k)

    return call


def _small_gicp(cloud: np.ndarray, k: int, threads: int) -> Call:
    import small_gicp

    queries = cloud.astype(np.float64)
    points = small_gicp.PointCloud(queries)
    return lambda: small_gicp.KdTree(points, num_threads=threads).batch_knn_search(
        queries, k, num_threads=threads
    )


def in_pykeops(cloud: np.ndarray, k: int, device: str = "cpu") -> Call:
    from pykeops.torch import LazyTensor

    points = torch.tensor(cloud, device=device)
    squared = LazyTensor(points[:, None]).sqdist(LazyTensor(points[None]))
    return partial(squared.Kmin_argKmin, k, dim=1)
