"""Consistent signs for a frame's normals, which in truth all face the camera."""

from functools import partial

import numpy as np
import torch

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs

SUITE = Suite()
_NEIGHBORS = 8


def cases(inputs: Inputs) -> list[Case]:
    return [case(cloud) for cloud in inputs.shuffled_clouds()]


def case(cloud: np.ndarray) -> Case:
    def share_wrong(found: np.ndarray) -> float:
        away = float(((found * cloud).sum(1) > 0).mean())
        return min(away, 1 - away)

    contestants = [
        Contestant("pointops", partial(_ours, cloud), torch.Tensor.numpy, "ours"),
        Contestant("Open3D", partial(_open3d, cloud), np.array, needs=("open3d",)),
    ]
    meaning = "share of the normals that face against the rest"
    return Case(f"{len(cloud):,} shuffled points", contestants, share_wrong, meaning)


def _unsigned(cloud: np.ndarray) -> torch.Tensor:
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (len(cloud), 1))
    return pointops.estimate_normals(torch.tensor(cloud)) * torch.tensor(signs)


def _ours(cloud: np.ndarray) -> Call:
    return partial(pointops.orient_normals, torch.tensor(cloud), _unsigned(cloud))


def _open3d(cloud: np.ndarray) -> Call:
    import open3d

    points = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud))
    normals = open3d.utility.Vector3dVector(_unsigned(cloud).numpy())

    def call() -> object:
        points.normals = normals
        points.orient_normals_consistent_tangent_plane(_NEIGHBORS)
        return np.asarray(points.normals)

    return call
