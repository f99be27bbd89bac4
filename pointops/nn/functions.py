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
from pointops.ops.affine import affine, affine_backward
from pointops.ops.linear import linear_backward, linear_forward, shift_only
from pointops.ops.pool_backward import pool_backward
from pointops.ops.shared_mlp import shared_mlp_max


def _norm_gradient(norm: Tensor, sums: Tensor) -> Tensor:
    passed, weighted = sums.float().unbind()
    return torch.stack([-norm[1] * passed, weighted, passed])


class Activate(torch.autograd.Function):
    """relu?(norm(z)) in float32, with zeros in masked rows."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, norm: Tensor, relu: bool, mask: Tensor | None) -> Tensor:
        ctx.relu = relu
        ctx.save_for_backward(z, norm, mask)
        return affine(z, None, mask, None, norm[None], relu, torch.float32)[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple:
        z, norm, mask = ctx.saved_tensors
        z_gradient, sums = affine_backward(z, mask, gradient, norm[None], ctx.relu)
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
        clouds = inputs.offsets, inputs.mask, inputs.order
        z, sums = linear_forward(x, *clouds, norm, relu, weight, bias, inputs.operands)
        mean, square = (sums / count).unbind()
        mean, variance = mean.float(), square.addcmul(mean, mean, value=-1).clamp(min=0).float()
        ctx.relu, ctx.bias_shape = relu, bias.shape
        ctx.save_for_backward(x, norm, weight, z, mean, count, *clouds)
        return z, mean, variance

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, gradient: Tensor, mean_gradient: Tensor, variance_gradient: Tensor
    ) -> tuple:
        x, norm, weight, z, mean, count, *clouds = ctx.saved_tensors
        from_moments = torch.stack([mean, 2 * variance_gradient / count, mean_gradient / count])
        goes_on = ctx.needs_input_grad[0] or ctx.needs_input_grad[1]
        with torch.autocast(x.device.type, enabled=False):
            x_gradient, sums, weight_gradient, bias_gradient = linear_backward(
                x, *clouds, norm, ctx.relu, weight if goes_on else None, z, gradient, from_moments
            )
        to_input = (x_gradient, _norm_gradient(norm, sums)) if goes_on else (None, None)
        return (
            *to_input,
            weight_gradient,
            bias_gradient.sum_to_size(ctx.bias_shape),
            None,
            None,
            None,
        )


class PooledLinear(torch.autograd.Function):
    """Each cloud's maximum of x weight^T, and the mean and covariance of x if `with_moments`.

    The product is never stored. Its batch statistics follow from those of x, and the maxima's
    gradient reaches only the rows that hold them. Masked rows of x must be zeros.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, with_moments: bool, count: Tensor, inputs: Inputs
    ) -> tuple[Tensor, Tensor, Tensor]:
        clouds = inputs.offsets, inputs.mask, inputs.order
        no_bias = weight.new_zeros((1, weight.shape[0]))
        maxima, winners = shared_mlp_max(
            x, *clouds, [weight[None]], [no_bias], False, inputs.operands
        )
        mean, covariance = x.new_zeros(x.shape[2]), x.new_zeros((x.shape[2], x.shape[2]))
        if with_moments:
            mean = x.sum((0, 1)) / count
            centering = shift_only(-mean)
            covariance = (
                linear_backward(x, *clouds, centering, False, None, x, None, centering)[2] / count
            )
        ctx.with_moments = with_moments
        ctx.save_for_backward(x, weight, winners, mean, count, *clouds)
        return maxima, mean, covariance

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, gradient: Tensor, mean_gradient: Tensor, covariance_gradient: Tensor
    ) -> tuple:
        x, weight, winners, mean, count, *clouds = ctx.saved_tensors
        if ctx.with_moments:
            spread = (covariance_gradient + covariance_gradient.T) / count
            with torch.autocast(x.device.type, enabled=False):
                x_gradient = linear_forward(
                    x,
                    *clouds,
                    shift_only(-mean),
                    False,
                    spread,
                    mean_gradient[None] / count,
                    torch.float32,
                )[0]
        else:
            x_gradient = x.new_zeros(x.shape)
        return (
            x_gradient,
            pool_backward(x, clouds[0], winners, weight, gradient, x_gradient),
            None,
            None,
            None,
        )
