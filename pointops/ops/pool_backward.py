"""The sparse gradient of a pooled linear layer. csrc/cpu/pool_backward.cpp gives its meaning."""

from typing import Any

from torch import Tensor

from pointops.backend import launch, note_atomic_sums
from pointops.ops.registry import Op


def _allocate(x: Tensor, offsets: Any, winners: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return weight.new_empty(weight.shape)


def _run(x: Tensor, *others: Any) -> Tensor:
    note_atomic_sums(x)
    weight_gradient = _allocate(x, *others)
    launch("pool_backward", x, *others, weight_gradient)
    return weight_gradient


pool_backward = Op(
    "pool_backward(Tensor x, Tensor? offsets, Tensor winners, Tensor weight, Tensor gradient, "
    "Tensor(a!) x_gradient) -> Tensor",
    _run,
    _allocate,
)
