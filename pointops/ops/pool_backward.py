"""The sparse gradient of a pooled linear layer. csrc/ops.h gives its meaning."""

from typing import Any

from torch import Tensor

from pointops.backend import launch, note_atomic_sums
from pointops.ops.registry import Op


def _allocate(x: Tensor, offsets: Any, winners: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return weight.new_empty(weight.shape)


def _run(*inputs: Any) -> Tensor:
    note_atomic_sums(inputs[0])
    weight_gradient = _allocate(*inputs)
    launch("pool_backward", *inputs, weight_gradient)
    return weight_gradient


pool_backward = Op(
    "pool_backward(Tensor x, Tensor? offsets, Tensor winners, Tensor weight, Tensor gradient, "
    "Tensor(a!) x_gradient) -> Tensor",
    _run,
    _allocate,
)
