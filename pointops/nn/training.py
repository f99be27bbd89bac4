"""A stack of layers in training mode, on the fused kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointops.nn.functions import Activate, Linear, PooledLinear
from pointops.nn.inputs import Inputs
from pointops.nn.layer import Layer
from pointops.ops.linear import shift_only
from pointops.reference.clouds import unmasked_offsets


def train_rows(
    layers: Sequence[Layer], inputs: Inputs, shared: Tensor | None, last_relu: bool
) -> Tensor:
    count = _count(inputs)
    z = inputs.rows
    norm = shift_only(z.new_zeros(z.shape[2]))
    for index, layer in enumerate(layers):
        weight, bias = layer.row_parameters(None if index else shared)
        z, *moments = Linear.apply(z, norm, weight, bias, index > 0, count, inputs)
        norm = _norm(layer.norm, moments, count, z)
    return Activate.apply(z, norm, last_relu, inputs.mask)


def train_pooled(layers: Sequence[Layer], inputs: Inputs, last_relu: bool) -> Tensor:
    *hidden, last = layers
    count = _count(inputs)
    features = train_rows(hidden, inputs, None, len(hidden) > 0)
    weight, bias = last.row_parameters()
    # Where the norm's scale is negative, the largest output comes from the smallest product.
    sign = torch.ones_like(bias[0]) if last.norm is None else 1 - 2.0 * (last.norm.weight < 0)
    with_moments = last.norm is not None and last.norm.training
    maxima, mean, covariance = PooledLinear.apply(
        features, sign[:, None] * weight, with_moments, count, inputs
    )
    moments = (
        [weight @ mean + bias[0], ((weight @ covariance) * weight).sum(1).clamp(min=0)]
        if with_moments
        else []
    )
    center, scale, shift = _norm(last.norm, moments, count, maxima).unbind()
    pooled = (sign * maxima + bias - center) * scale + shift
    return (pooled.relu() if last_relu else pooled).where(has_rows(inputs)[:, None], 0)


def has_rows(inputs: Inputs) -> Tensor:
    """Which clouds are not empty."""
    return unmasked_offsets(inputs.batch, inputs.mask).diff() > 0


def _count(inputs: Inputs) -> Tensor:
    if inputs.mask is None:
        return inputs.rows.new_full(
            (), max(inputs.rows.shape[0] * inputs.rows.shape[1], 1), dtype=torch.float32
        )
    return inputs.mask.sum().clamp(min=1).float()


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
            # A mask can leave a single row, which has no variance to learn from.
            rate = (count > 1) * (
                1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
            )
            norm.running_mean.lerp_(mean, rate)
            norm.running_var.lerp_(variance * (count / (count - 1).clamp(min=1)), rate)
    return torch.stack([mean, norm.weight * torch.rsqrt(variance + norm.eps), norm.bias])
