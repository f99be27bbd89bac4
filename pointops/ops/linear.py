"""A training layer's product, forward and backward. csrc/cpu/linear.cpp explains the arguments.

The CPU has one float32 kernel for each direction. Elsewhere the same result comes from torch's
matrix product between `affine` kernels.
"""

from typing import Any

import torch
from torch import Tensor

from pointops import backend
from pointops.arguments import Batch
from pointops.ops.affine import activate, activate_backward_into, affine_into, norm_sums_for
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


def _allocate(*inputs: Any) -> tuple[Tensor, Tensor]:
    x, *_, weight, _bias, dtype = inputs
    z = x.new_empty((*x.shape[:2], weight.shape[0]), dtype=dtype)
    return z, norm_sums_for(z)


def _run(*inputs: Any) -> tuple[Tensor, Tensor]:
    x, offsets, mask, order, norm, relu, weight, bias, dtype = inputs
    if _fuses(x, len(weight), order, dtype):
        z, sums = _allocate(*inputs)
        backend.launch("linear_forward", x, offsets, mask, order, norm, relu, weight, bias, z, sums)
        return z, sums
    z = activate(x, mask, norm, relu, x.dtype).to(dtype) @ weight.to(dtype).T
    return z, affine_into(z, Batch(z, offsets), mask, None, shift_only(bias)).sum(0)


def _allocate_backward(*inputs: Any) -> tuple[Tensor, ...]:
    x, offsets, *_, weight, z, _gradient, _z_norm = inputs
    return (
        x.new_empty(0 if weight is None else x.shape),
        norm_sums_for(x),
        x.new_empty((z.shape[2], x.shape[2]), dtype=torch.float32),
        x.new_empty((Batch(x, offsets).clouds, z.shape[2]), dtype=torch.float32),
    )


def _run_backward(*inputs: Any) -> tuple[Tensor, ...]:
    """Without a weight, x gets no gradient."""
    x, offsets, mask, order, norm, relu, weight, z, gradient, z_norm = inputs
    if _fuses(x, z.shape[2], order, z.dtype):
        x_gradient, sums, weight_gradient, bias_gradient = _allocate_backward(*inputs)
        # The kernel's weight and its gradient are (in, out).
        turned_weight = None if weight is None else weight.T.contiguous()
        turned_gradient = weight_gradient.new_empty(weight_gradient.T.shape)
        layer = x, offsets, mask, order, norm, relu, turned_weight
        outputs = None if weight is None else x_gradient, sums, turned_gradient, bias_gradient
        backend.launch("linear_backward", *layer, z, gradient, z_norm, *outputs)
        return x_gradient, sums, weight_gradient.copy_(turned_gradient.T), bias_gradient
    z_gradient = torch.empty_like(z)
    bias_sums = affine_into(z_gradient, Batch(z, offsets), mask, gradient, z_norm[None])
    activated = activate(x, mask, norm, relu, x.dtype).to(z.dtype)
    weight_gradient = z_gradient.flatten(0, 1).T @ activated.flatten(0, 1)
    if weight is None:
        x_gradient, sums = x.new_empty(0), norm_sums_for(x).zero_()
    else:
        passed_back = (z_gradient @ weight.to(z.dtype)).to(x.dtype)
        x_gradient, sums = activate_backward_into(passed_back, x, mask, passed_back, norm, relu)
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
