from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointops.arguments import Batch, as_batch, require_same_device, require_tensor
from pointops.backend import launch, note_atomic_sums
from pointops.ops.registry import Op
from pointops.reference import neighbor_max as reference


def neighbor_max(features: Tensor, indices: Tensor) -> Tensor:
    """Each list's maximum: (N, C) features and (M, k) rows of them give (M, C). Batches work too.

    `indices` are as `knn` returns them. One that is not a row, such as -1, is padding, and a list
    of padding gives zeros. The gradient goes to the first listed row that holds the maximum.
    """
    rows = as_batch(features, None, "features").rows
    require_tensor(indices, "indices")
    require_same_device(features, indices, "indices")
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"indices must be integers, got {indices.dtype}")
    same_batch = indices.dim() == features.dim() and indices.shape[:-2] == features.shape[:-2]
    if not same_batch or indices.shape[-1] == 0:
        raise ValueError(
            "indices must be (M, k) for (N, C) features, or (B, M, k) for (B, N, C), with k > 0; "
            f"got {tuple(indices.shape)} for {tuple(features.shape)}"
        )
    is_batch = features.dim() == 3
    maxima, _ = _op(rows, indices.long() if is_batch else indices.long()[None])
    return maxima if is_batch else maxima.squeeze(0)


def _allocate(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    shape = (*indices.shape[:2], features.shape[2])
    return features.new_empty(shape), features.new_empty(shape, dtype=torch.int32)


def _run(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    Batch(features, None).check_offsets()
    outputs = _allocate(features, indices)
    launch("neighbor_max", features, indices, *outputs)
    return outputs


def _allocate_gradient(gradient: Tensor, winners: Tensor, rows: int) -> Tensor:
    return gradient.new_zeros((gradient.shape[0], rows, gradient.shape[2]))


def _run_backward(gradient: Tensor, winners: Tensor, rows: int) -> Tensor:
    note_atomic_sums(gradient)
    feature_gradient = _allocate_gradient(gradient, winners, rows)
    launch("neighbor_max_backward", gradient, winners, feature_gradient)
    return feature_gradient


def _remember(ctx: Any, inputs: tuple, output: tuple) -> None:
    (features, _), (_, winners) = inputs, output
    ctx.rows = features.shape[1]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(winners)


@once_differentiable
def _backward(ctx: Any, gradient: Tensor | None, _: None) -> tuple[Tensor | None, None]:
    return None if gradient is None else _backward_op(gradient, *ctx.saved_tensors, ctx.rows), None


_op = Op(
    "neighbor_max(Tensor features, Tensor indices) -> (Tensor, Tensor)",
    _run,
    _allocate,
    reference.neighbor_max,
)
_backward_op = Op(
    "neighbor_max_backward(Tensor gradient, Tensor winners, SymInt rows) -> Tensor",
    _run_backward,
    _allocate_gradient,
)
torch.library.register_autograd(_op.fused, _backward, setup_context=_remember)
