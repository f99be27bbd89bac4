"""A training layer's product, forward and backward. csrc/ops.h gives the arguments' meaning.

The CPU has one float32 kernel for each direction. Elsewhere the same result comes from torch's
matrix product between `affine` kernels.
"""

from typing import Any

import torch
from torch import Tensor

from pointops import backend
from pointops.arguments import Batch
from pointops.ops.affine import affine
from pointops.ops.registry import Op

_FEWEST_ROWS_TO_FUSE = 256  # with fewer, handling the weights costs more than using them


def shift_only(shift: Tensor) -> Tensor:
    """The (..., 3, C) norm that adds (..., C) `shift`."""
    return torch.stack([torch.zeros_like(shift), torch.ones_like(shift), shift], -2)


def _fuses(x: Tensor, order: Tensor | None, dtype: torch.dtype) -> bool:
    many_rows = x.shape[0] * x.shape[1] >= _FEWEST_ROWS_TO_FUSE
    return (
        order is not None
        and many_rows
        and x.dtype == dtype == torch.float32
        and backend.runs_cpu_kernels(x)
    )


def _activated(
    x: Tensor, mask: Tensor | None, norm: Tensor, relu: bool, dtype: torch.dtype
) -> Tensor:
    return affine(x, None, mask, None, norm[None], relu, x.dtype)[0].to(dtype)


def _allocate(x: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    *_, weight, _, dtype = rest
    outputs = weight.shape[0]
    return x.new_empty((*x.shape[:2], outputs), dtype=dtype), x.new_empty(
        (2, outputs), dtype=torch.float64
    )


def _run(*inputs: Any) -> tuple[Tensor, Tensor]:
    x, offsets, mask, order, norm, relu, weight, bias, dtype = inputs
    if _fuses(x, order, dtype):
        outputs = _allocate(*inputs)
        backend.launch("linear_forward", *inputs[:-1], *outputs)
        return outputs
    z = _activated(x, mask, norm, relu, dtype) @ weight.to(dtype).T
    sums = z.new_empty((Batch(x, offsets).clouds, 2, z.shape[2]), dtype=torch.float64)
    backend.launch("affine", z, offsets, mask, None, shift_only(bias), False, z, sums)
    return z, sums.sum(0)


def _allocate_backward(x: Tensor, offsets: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    weight, z = rest[4:6]
    return (
        x.new_empty(0 if weight is None else x.shape),
        x.new_empty((2, x.shape[2]), dtype=torch.float64),
        x.new_empty((x.shape[2], z.shape[2]), dtype=torch.float32),
        x.new_empty((Batch(x, offsets).clouds, z.shape[2]), dtype=torch.float32),
    )


def _run_backward(*inputs: Any) -> tuple[Tensor, ...]:
    x, offsets, mask, order, norm, relu, weight, z, gradient, z_norm = inputs
    if _fuses(x, order, z.dtype):
        x_gradient, *rest = outputs = _allocate_backward(*inputs)
        backend.launch("linear_backward", *inputs, None if weight is None else x_gradient, *rest)
        return outputs
    gradient, bias_sums = affine(z, offsets, mask, gradient, z_norm[None], False, z.dtype)
    weight_gradient = _activated(x, mask, norm, relu, z.dtype).flatten(0, 1).T @ gradient.flatten(
        0, 1
    )
    x_gradient, sums = x.new_empty(0), x.new_zeros((2, x.shape[2]), dtype=torch.float64)
    if weight is not None:
        x_gradient = (gradient @ weight.to(z.dtype).T).to(x.dtype)
        rows = x.flatten(0, 1)[None]
        backend.launch(
            "affine_backward", rows, mask, x_gradient, norm[None], relu, x_gradient, sums
        )
    return x_gradient, sums, weight_gradient.float(), bias_sums[:, 0].float()


_LAYER = "Tensor x, Tensor? offsets, Tensor? mask, Tensor? order, Tensor norm, bool relu"
linear_forward = Op(
    f"linear_forward({_LAYER}, Tensor weight, Tensor bias, ScalarType dtype) -> (Tensor, Tensor)",
    _run,
    _allocate,
)
linear_backward = Op(
    f"linear_backward({_LAYER}, Tensor? weight, Tensor z, Tensor? gradient, Tensor z_norm) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    _run_backward,
    _allocate_backward,
)
