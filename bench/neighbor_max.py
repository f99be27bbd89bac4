"""Max-pooling over 8 neighbours, forward and backward."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from bench.harness import Call, Case, Contestant
from bench.inputs import Inputs

WIDTH = 32
POOLS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "pointops": pointops.neighbor_max,
    "torch indexing": lambda features, indices: features[indices].max(1).values,
    "torch embedding_bag": lambda features, indices: F.embedding_bag(indices, features, mode="max"),
}


def cases(inputs: Inputs) -> list[Case]:
    return [
        Case(
            f"{len(cloud):,} shuffled points, {WIDTH} features, with the gradient",
            [
                Contestant(
                    name,
                    partial(_setup, pool, cloud),
                    role="ours" if name == "pointops" else "peer",
                )
                for name, pool in POOLS.items()
            ],
        )
        for cloud in inputs.shuffled_clouds()
    ]


def _setup(pool: Callable[[Tensor, Tensor], Tensor], cloud: np.ndarray) -> Call:
    indices = pointops.knn(torch.tensor(cloud), 8).indices
    features, gradient = torch.randn(2, len(cloud), WIDTH).unbind()
    features.requires_grad_()
    return torch.enable_grad()(
        lambda: torch.autograd.grad(pool(features, indices), features, gradient)
    )
