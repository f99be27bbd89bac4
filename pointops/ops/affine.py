"""Normalisation and activation for training, with column sums. csrc/ops.h gives their meaning."""

from typing import Any

import torch
from torch import Tensor

from pointops.arguments import Batch
from pointops.backend import launch, note_atomic_sums
from pointops.ops.registry import Op


def _allocate(z: Tensor, offsets: Tensor | None, *rest: Any) -> tuple[Tensor, Tensor]:
    sums = z.new_empty((Batch(z, offsets).clouds, 2, z.shape[2]), dtype=torch.float64)
    return z.new_empty(z.shape, dtype=rest[-1]), sums


def _run(*inputs: Any) -> tuple[Tensor, Tensor]:
    note_atomic_sums(inputs[0])
    outputs = _allocate(*inputs)
    launch("affine", *inputs[:-1], *outputs)
    return outputs


def _allocate_backward(z: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return z.new_empty(z.shape), z.new_empty((2, z.shape[2]), dtype=torch.float64)


def _run_backward(z: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    outputs = _allocate_backward(z)
    launch("affine_backward", z.flatten(0, 1)[None], *rest, *outputs)
    return outputs


affine = Op(
    "affine(Tensor z, Tensor? offsets, Tensor? mask, Tensor? addend, Tensor norm, bool relu, "
    "ScalarType dtype) -> (Tensor, Tensor)",
    _run,
    _allocate,
)
affine_backward = Op(
    "affine_backward(Tensor z, Tensor? mask, Tensor gradient, Tensor norm, bool relu) "
    "-> (Tensor, Tensor)",
    _run_backward,
    _allocate_backward,
)
