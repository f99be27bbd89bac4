"""Every contestant builds its index inside the timed call."""

import functools
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree

import pointops
from bench.harness import Call, Case, Contestant
from bench.inputs import SMALL_CLOUD, Inputs, K


def cases(inputs: Inputs) -> list[Case]:
    return [_case(cloud, inputs) for cloud in inputs.shuffled_clouds()]


def _case(cloud: np.ndarray, inputs: Inputs) -> Case:
    truth = functools.cache(lambda: KDTree(cloud).query(cloud, K, workers=-1)[0])
    contestants = [
        Contestant(
            "pointops", partial(_ours, cloud), lambda result: result[0].cpu().numpy(), "ours"
        ),
        Contestant(
            "pykdtree",
            partial(_pykdtree, cloud),
            lambda result: np.sqrt(result[0]),
            needs=("pykdtree",),
        ),
        Contestant(
            "Open3D",
            partial(in_open3d, cloud),
            lambda result: np.sqrt(result[1].numpy()),
            needs=("open3d",),
        ),
        Contestant(
            "small_gicp",
            partial(_small_gicp, cloud, inputs.threads),
            lambda result: np.sqrt(result[1]),
            needs=("small_gicp",),
        ),
    ]
    if len(cloud) <= SMALL_CLOUD:  # brute force
        contestants.append(
            Contestant(
                "PyKeOps",
                partial(in_pykeops, cloud),
                lambda result: result[0].sqrt().cpu().numpy(),
                needs=("pykeops",),
            )
        )
    return Case(
        f"{len(cloud):,} shuffled points, k={K}",
        contestants,
        lambda distances: float(np.abs(distances - truth()).max()),
        "largest difference from float64 distances, in metres",
    )


def _ours(cloud: np.ndarray) -> Call:
    return partial(pointops.knn, torch.tensor(cloud), K)


def _pykdtree(cloud: np.ndarray) -> Call:
    from pykdtree import kdtree

    return lambda: kdtree.KDTree(cloud).query(cloud, K, sqr_dists=True)


def in_open3d(cloud: np.ndarray, device: str = "cpu") -> Call:
    from open3d import core

    points = core.Tensor(cloud, device=core.Device(f"{device.upper()}:0"))

    def call() -> object:
        search = core.nns.NearestNeighborSearch(points)
        search.knn_index()
        return search.knn_search(points, K)

    return call


def _small_gicp(cloud: np.ndarray, threads: int) -> Call:
    import small_gicp

    queries = cloud.astype(np.float64)
    points = small_gicp.PointCloud(queries)
    return lambda: small_gicp.KdTree(points, num_threads=threads).batch_knn_search(
        queries, K, num_threads=threads
    )


def in_pykeops(cloud: np.ndarray, device: str = "cpu") -> Call:
    from pykeops.torch import LazyTensor

    points = torch.tensor(cloud, device=device)
    squared = LazyTensor(points[:, None]).sqdist(LazyTensor(points[None]))
    return partial(squared.Kmin_argKmin, K, dim=1)
