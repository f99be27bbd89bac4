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

# With fewer rows than either allows, handling the weights costs more than using them.
_FEWEST_ROWS_TO_FUSE, _MOST_WEIGHTS_A_ROW = 256, 4096


def shift_only(shift: Tensor) -> Tensor:
    """The (..., 3, C) norm that adds (..., C) `shift`."""
    return torch.stack([torch.zeros_like(shift), torch.ones_like(shift), shift], -2)


def _fuses(x: Tensor, outputs: int, order: Tensor | None, dtype: torch.dtype) -> bool:
    many_rows = x.shape[0] * x.shape[1] >= max(
        _FEWEST_ROWS_TO_FUSE, x.shape[2] * outputs // _MOST_WEIGHTS_A_ROW
    )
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
    sums = x.new_empty((2, weight.shape[0]), dtype=torch.float64)
    return x.new_empty((*x.shape[:2], weight.shape[0]), dtype=dtype), sums


def _run(*inputs: Any) -> tuple[Tensor, Tensor]:
    x, offsets, mask, order, norm, relu, weight, bias, dtype = inputs
    if _fuses(x, len(weight), order, dtype):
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
        x.new_empty((z.shape[2], x.shape[2]), dtype=torch.float32),
        x.new_empty((Batch(x, offsets).clouds, z.shape[2]), dtype=torch.float32),
    )


def _run_backward(*inputs: Any) -> tuple[Tensor, ...]:
    x, offsets, mask, order, norm, relu, weight, z, gradient, z_norm = inputs
    if _fuses(x, z.shape[2], order, z.dtype):
        x_gradient, sums, weight_gradient, bias_gradient = _allocate_backward(*inputs)
        # The kernel's weight and its gradient are (in, out).
        turned = weight_gradient.new_empty(weight_gradient.shape[::-1])
        layer = (*inputs[1:6], None if weight is None else weight.T.contiguous(), *inputs[7:])
        wanted = None if weight is None else x_gradient
        backend.launch("linear_backward", x, *layer, wanted, sums, turned, bias_gradient)
        return x_gradient, sums, weight_gradient.copy_(turned.T), bias_gradient
    gradient, bias_sums = affine(z, offsets, mask, gradient, z_norm[None], False, z.dtype)
    activated = _activated(x, mask, norm, relu, z.dtype)
    weight_gradient = gradient.flatten(0, 1).T @ activated.flatten(0, 1)
    x_gradient, sums = x.new_empty(0), x.new_zeros((2, x.shape[2]), dtype=torch.float64)
    if weight is not None:
        x_gradient = (gradient @ weight.to(z.dtype)).to(x.dtype)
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
