"""The three differentiable steps of fused training.

A layer passes on its pre-activation z, and the next applies norm and ReLU as it reads it, so no
activation is stored. Batch statistics are outputs like any other: autograd takes them through the
small (3, C) norm of centre, scale and shift, and their gradient comes back as a term linear in z.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointops.nn.inputs import Inputs
from pointops.ops.affine import activate, activate_backward
from pointops.ops.linear import linear_backward, linear_forward, shift_only
from pointops.ops.pool_backward import pool_backward
from pointops.ops.shared_mlp import shared_mlp_max


def _norm_gradient(norm: Tensor, sums: Tensor) -> Tensor:
    passed, weighted = sums.float().unbind()
    _, scale, _ = norm.unbind()
    return torch.stack([-scale * passed, weighted, passed])


class Activate(torch.autograd.Function):
    """relu?(norm(z)) in float32, with zeros in masked rows."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, norm: Tensor, relu: bool, mask: Tensor | None) -> Tensor:
        ctx.relu = relu
        ctx.save_for_backward(z, norm, mask)
        return activate(z, mask, norm, relu, torch.float32)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple:
        z, norm, mask = ctx.saved_tensors
        z_gradient, sums = activate_backward(z, mask, gradient, norm, ctx.relu)
        return z_gradient, _norm_gradient(norm, sums), None, None


class Linear(torch.autograd.Function):
    """z = relu?(norm(x)) weight^T + bias, and its mean and variance over `count` unmasked rows."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        norm: Tensor,
        weight: Tensor,
        bias: Tensor,
        relu: bool,
        count: Tensor,
        inputs: Inputs,
    ) -> tuple[Tensor, Tensor, Tensor]:
        z, sums = linear_forward(x, *inputs.layout, norm, relu, weight, bias, inputs.operands)
        mean, square = (sums / count).unbind()
        mean, variance = mean.float(), square.addcmul(mean, mean, value=-1).clamp(min=0).float()
        ctx.relu, ctx.bias_shape = relu, bias.shape
        ctx.save_for_backward(x, norm, weight, z, mean, count, *inputs.layout)
        return z, mean, variance

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, gradient: Tensor, mean_gradient: Tensor, variance_gradient: Tensor
    ) -> tuple:
        x, norm, weight, z, mean, count, *layout = ctx.saved_tensors
        from_moments = torch.stack([mean, 2 * variance_gradient / count, mean_gradient / count])
        x_needs_gradient, norm_needs_gradient, *_ = ctx.needs_input_grad
        goes_on = x_needs_gradient or norm_needs_gradient
        with torch.autocast(x.device.type, enabled=False):
            x_gradient, sums, weight_gradient, bias_gradient = linear_backward(
                x, *layout, norm, ctx.relu, weight if goes_on else None, z, gradient, from_moments
            )
        to_input = (x_gradient, _norm_gradient(norm, sums)) if goes_on else (None, None)
        bias_gradient = bias_gradient.sum_to_size(ctx.bias_shape)
        return *to_input, weight_gradient, bias_gradient, None, None, None


class PooledLinear(torch.autograd.Function):
    """Each cloud's maximum of x weight^T, and the mean and covariance of x if `with_moments`.

    The product is never stored. Its batch statistics follow from those of x, and the maxima's
    gradient reaches only the rows that hold them. Masked rows of x must be zeros.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, with_moments: bool, count: Tensor, inputs: Inputs
    ) -> tuple[Tensor, Tensor, Tensor]:
        no_bias = weight.new_zeros((1, weight.shape[0]))
        maxima, winners = shared_mlp_max(
            x, *inputs.layout, [weight[None]], [no_bias], False, inputs.operands
        )
        mean, covariance = x.new_zeros(x.shape[2]), x.new_zeros((x.shape[2], x.shape[2]))
        if with_moments:
            mean = x.sum((0, 1)) / count
            centering = shift_only(-mean)
            # With the centred x as a layer's input and as its output's gradient, the weight's
            # gradient is the sum of their products.
            _, _, products, _ = linear_backward(
                x, *inputs.layout, centering, False, None, x, None, centering
            )
            covariance = products / count
        ctx.with_moments = with_moments
        ctx.save_for_backward(x, weight, winners, mean, count, *inputs.layout)
        return maxima, mean, covariance

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, gradient: Tensor, mean_gradient: Tensor, covariance_gradient: Tensor
    ) -> tuple:
        x, weight, winners, mean, count, offsets, mask, order = ctx.saved_tensors
        if ctx.with_moments:  # their gradient is a linear layer on the centred x
            centering, bias = shift_only(-mean), mean_gradient[None] / count
            spread = (covariance_gradient + covariance_gradient.T) / count
            with torch.autocast(x.device.type, enabled=False):
                x_gradient, _ = linear_forward(
                    x, offsets, mask, order, centering, False, spread, bias, torch.float32
                )
        else:
            x_gradient = x.new_zeros(x.shape)
        weight_gradient = pool_backward(x, offsets, winners, weight, gradient, x_gradient)
        return x_gradient, weight_gradient, None, None, None
