"""Stacks of folded layers. `pointops.nn` is their public face.

Both ops take float32 rows, the mask and the `order` made from it by `group_rows`, and for each layer
a (clouds or 1, out, in) weight and a (clouds or 1, out) bias. There is a ReLU between layers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from pointops.arguments import Batch
from pointops.backend import launch
from pointops.ops.registry import Op
from pointops.reference import shared_mlp as reference


def _allocate(
    pooled: bool,
    x: Tensor,
    offsets: Tensor | None,
    mask: Any,
    order: Any,
    weights: list[Tensor],
    *_: Any,
) -> Tensor:
    rows = (Batch(x, offsets).clouds,) if pooled else x.shape[:2]
    return x.new_empty((*rows, weights[-1].shape[1]))


def _define(name: str, pooled: bool, expression: Callable[..., Tensor]) -> Op:
    def run(x: Tensor, offsets: Tensor | None, mask: Tensor | None, *rest: Any) -> Tensor:
        result = _allocate(pooled, x, offsets, mask, *rest)
        launch(name, x, offsets, *rest, result)
        return result

    schema = (
        f"{name}(Tensor x, Tensor? offsets, Tensor? mask, Tensor order, Tensor[] weights, "
        "Tensor[] biases, bool last_relu) -> Tensor"
    )
    op = Op(schema, run, partial(_allocate, pooled))
    op.differentiate_as(
        lambda _, x, offsets, mask, order, *stack: expression(x, offsets, mask, *stack)
    )
    return op


shared_mlp = _define("shared_mlp", False, reference.shared_mlp).fused
shared_mlp_max = _define("shared_mlp_max", True, reference.shared_mlp_max).fused
