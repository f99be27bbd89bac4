"""The order in which the fused layers visit a cloud's rows."""

import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.backend import launch
from pointops.ops.registry import Op


def group_rows(batch: Batch, mask: Tensor | None, weights: int) -> Tensor:
    """Each cloud's unmasked rows, counted from its first, then -1s.

    For layers with enough `weights` in all, similar rows are put together. That speeds the layers
    up and changes only their rounding.
    """
    return _op.fused(batch.rows.detach(), batch.offsets, mask, weights)


def _allocate(x: Tensor, *_: object) -> Tensor:
    return x.new_empty(x.shape[:2], dtype=torch.int32)


def _run(x: Tensor, offsets: Tensor | None, mask: Tensor | None, weights: int) -> Tensor:
    Batch(x, offsets).check_offsets()
    order = _allocate(x)
    launch("group_rows", x, offsets, mask, weights, order)
    return order


_op = Op(
    "group_rows(Tensor x, Tensor? offsets, Tensor? mask, int weights) -> Tensor",
    _run,
    _allocate,
)
