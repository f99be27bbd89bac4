"""Normalisation and activation for training. csrc/cpu/affine.cpp gives the arguments' meaning."""

import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.backend import launch, note_atomic_sums
from pointops.ops.registry import Op


def affine_into(
    result: Tensor, z: Batch, mask: Tensor | None, addend: Tensor | None, norms: Tensor
) -> Tensor:
    """Writes norm(z) + addend, and returns each cloud's sums of that and of its square."""
    note_atomic_sums(result)
    sums = result.new_empty((z.clouds, 2, result.shape[2]), dtype=torch.float64)
    launch("affine", *z, mask, addend, norms, False, result, sums)
    return sums


def _allocate(z: Tensor, mask: object, norm: Tensor, relu: bool, dtype: torch.dtype) -> Tensor:
    return z.new_empty(z.shape, dtype=dtype)


def _run(z: Tensor, mask: Tensor | None, norm: Tensor, relu: bool, dtype: torch.dtype) -> Tensor:
    result = _allocate(z, mask, norm, relu, dtype)
    offsets = addend = sums = None
    launch("affine", z, offsets, mask, addend, norm[None], relu, result, sums)
    return result


def norm_sums_for(z: Tensor) -> Tensor:
    return z.new_empty((2, z.shape[2]), dtype=torch.float64)


def activate_backward_into(
    z_gradient: Tensor, z: Tensor, mask: Tensor | None, gradient: Tensor, norm: Tensor, relu: bool
) -> tuple[Tensor, Tensor]:
    """Returns `z_gradient`, filled in, and the sums that give the norm's gradient."""
    note_atomic_sums(z)
    rows, sums = z.flatten(0, 1)[None], norm_sums_for(z)
    launch("affine_backward", rows, mask, gradient, norm[None], relu, z_gradient, sums)
    return z_gradient, sums


activate = Op(
    "activate(Tensor z, Tensor? mask, Tensor norm, bool relu, ScalarType dtype) -> Tensor",
    _run,
    _allocate,
)
activate_backward = Op(
    "activate_backward(Tensor z, Tensor? mask, Tensor gradient, Tensor norm, bool relu) "
    "-> (Tensor, Tensor)",
    lambda z, *others: activate_backward_into(z.new_empty(z.shape), z, *others),
    lambda z, *_: (z.new_empty(z.shape), norm_sums_for(z)),
)
