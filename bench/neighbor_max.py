"""Max-pooling over neighbours, forward and backward."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs

SUITE = Suite()
POOLS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "pointops": pointops.neighbor_max,
    "torch indexing": lambda features, indices: features[indices].max(1).values,
    "torch embedding_bag": lambda features, indices: F.embedding_bag(indices, features, mode="max"),
}


def cases(inputs: Inputs) -> list[Case]:
    return [case(cloud, 32, 8) for cloud in inputs.shuffled_clouds()]


def case(cloud: np.ndarray, width: int, k: int) -> Case:
    contestants = [
        Contestant(name, partial(_setup, pool, cloud, width, k), role="peer" if index else "ours")
        for index, (name, pool) in enumerate(POOLS.items())
    ]
    return Case(f"{len(cloud):,} shuffled points, {width} features, with the gradient", contestants)


def _setup(pool: Callable[[Tensor, Tensor], Tensor], cloud: np.ndarray, width: int, k: int) -> Call:
    indices = pointops.knn(torch.tensor(cloud), k).indices
    features, gradient = torch.randn(2, len(cloud), width).unbind()
    features.requires_grad_()
    return torch.enable_grad()(
        lambda: torch.autograd.grad(pool(features, indices), features, gradient)
    )
