"""Stacks of folded layers. `pointops.nn` is their public face.

Both ops take float32 rows, the mask and the `order` made from it by `group_rows`, and for each
layer a (clouds or 1, out, in) weight and a (clouds or 1, out) bias, with a ReLU between layers.
"""

from typing import Any

import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.backend import launch
from pointops.ops.registry import Op
from pointops.reference import shared_mlp as reference

MAX_LAYERS = 16  # kMaxLayers in csrc/ops.h
_INPUTS = (
    "Tensor x, Tensor? offsets, Tensor? mask, Tensor order, Tensor[] weights, Tensor[] biases, "
    "bool last_relu, ScalarType operands"
)


def _precision(operands: torch.dtype) -> int:
    """The Precision of csrc/ops.h. float32 follows torch's setting for CUDA matrix products."""
    if operands == torch.float32:
        return int(torch.backends.cuda.matmul.fp32_precision == "tf32")
    return {torch.float16: 2, torch.bfloat16: 3}[operands]


def _allocate_rows(
    x: Tensor, offsets: Any, mask: Any, order: Any, weights: list[Tensor], *_: Any
) -> Tensor:
    return x.new_empty((*x.shape[:2], weights[-1].shape[1]))


def _allocate_pooled(
    x: Tensor, offsets: Tensor | None, mask: Any, order: Any, weights: list[Tensor], *_: Any
) -> tuple[Tensor, Tensor]:
    shape = (Batch(x, offsets).clouds, weights[-1].shape[1])
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int32)


def _run_rows(x: Tensor, offsets: Tensor | None, mask: Tensor | None, *rest: Any) -> Tensor:
    result = _allocate_rows(x, offsets, mask, *rest)
    launch("shared_mlp", x, offsets, mask, *rest[:-1], _precision(rest[-1]), result)
    return result


def _run_pooled(
    x: Tensor, offsets: Tensor | None, mask: Tensor | None, *rest: Any
) -> tuple[Tensor, Tensor]:
    outputs = _allocate_pooled(x, offsets, mask, *rest)
    launch("shared_mlp_max", x, offsets, *rest[:-1], _precision(rest[-1]), *outputs)
    return outputs


shared_mlp = Op(f"shared_mlp({_INPUTS}) -> Tensor", _run_rows, _allocate_rows)
shared_mlp.differentiate_as(
    lambda _, x, offsets, mask, order, *stack: reference.shared_mlp(x, offsets, mask, *stack[:-1])
)
shared_mlp_max = Op(f"shared_mlp_max({_INPUTS}) -> (Tensor, Tensor)", _run_pooled, _allocate_pooled)
shared_mlp_max.differentiate_as(
    lambda outputs, x, offsets, mask, order, *stack: reference.winners_only(
        outputs[1], x, offsets, *stack[:-1]
    )
)
