"""A stack of layers in training mode, on the fused kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointops.nn.functions import Activate, Linear, PooledLinear
from pointops.nn.inputs import Inputs
from pointops.nn.layer import Layer
from pointops.ops.linear import shift_only


def train_rows(
    layers: Sequence[Layer], inputs: Inputs, shared: Tensor | None, last_relu: bool
) -> Tensor:
    count = inputs.row_count()
    z = inputs.rows
    norm = shift_only(z.new_zeros(z.shape[2]))
    for index, layer in enumerate(layers):
        is_first = index == 0
        weight, bias = layer.row_parameters(shared if is_first else None)
        z, *moments = Linear.apply(z, norm, weight, bias, not is_first, count, inputs)
        norm = _norm(layer.norm, moments, count, z)
    return Activate.apply(z, norm, last_relu, inputs.mask)


def train_pooled(layers: Sequence[Layer], inputs: Inputs, last_relu: bool) -> Tensor:
    *hidden, last = layers
    count = inputs.row_count()
    if hidden or inputs.mask is not None:  # with no layer, this only zeroes the masked rows
        features = train_rows(hidden, inputs, None, last_relu=len(hidden) > 0)
    else:
        features = inputs.rows.contiguous()
    weight, bias = last.row_parameters()
    # Where the norm's scale is negative, the largest output comes from the smallest product.
    sign = torch.ones_like(bias[0])
    if last.norm is not None:
        sign = sign.masked_fill(last.norm.weight < 0, -1)
    with_moments = last.norm is not None and last.norm.training
    maxima, mean, covariance = PooledLinear.apply(
        features, sign[:, None] * weight, with_moments, count, inputs
    )
    moments = []
    if with_moments:
        variance = ((weight @ covariance) * weight).sum(1).clamp(min=0)
        moments = [weight @ mean + bias[0], variance]
    center, scale, shift = _norm(last.norm, moments, count, maxima).unbind()
    pooled = (sign * maxima + bias - center) * scale + shift
    return (pooled.relu() if last_relu else pooled).where(inputs.has_rows()[:, None], 0)


def _norm(norm: nn.BatchNorm1d | None, moments: list[Tensor], count: Tensor, z: Tensor) -> Tensor:
    """Rows of centre, scale and shift. In training this also updates the running statistics."""
    if norm is None:
        return shift_only(z.new_zeros(z.shape[-1], dtype=torch.float32))
    assert norm.running_mean is not None and norm.running_var is not None
    mean, variance = moments if norm.training else (norm.running_mean, norm.running_var)
    if norm.training:
        assert norm.num_batches_tracked is not None
        with torch.no_grad():
            norm.num_batches_tracked += 1
            momentum = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
            # A mask can leave a single row, which has no variance to learn from.
            rate = torch.where(count > 1, momentum, count.new_zeros(()))
            norm.running_mean.lerp_(mean, rate)
            norm.running_var.lerp_(variance * (count / (count - 1).clamp(min=1)), rate)
    return torch.stack([mean, norm.weight * torch.rsqrt(variance + norm.eps), norm.bias])
