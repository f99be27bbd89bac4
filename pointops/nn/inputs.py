"""A module's input, checked, and the choice of how to run on it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pointops import backend
from pointops.arguments import Batch, Offsets, as_batch, require_same_device, require_tensor
from pointops.ops.group_rows import group_rows

# Grouping a row by similarity costs about as much as it saves in a stack of this many weights.
_FEWEST_WEIGHTS_TO_GROUP = 16384


class Mode(enum.Enum):
    REFERENCE = enum.auto()  # plain torch
    INFERENCE = enum.auto()  # norms folded, whole stacks fused
    TRAINING = enum.auto()  # batch statistics, a kernel for each layer


class Inputs(NamedTuple):
    rows: Tensor
    offsets: Tensor | None
    mask: Tensor | None
    order: Tensor | None  # from group_rows
    mode: Mode
    operands: torch.dtype  # of the large products

    @property
    def batch(self) -> Batch:
        return Batch(self.rows, self.offsets)


def run_module(
    module: nn.Module,
    x: Tensor,
    offsets: Offsets,
    mask: Tensor | None,
    run: Callable[[Inputs], Tensor],
) -> Tensor:
    """`run` returns (B, N, C) rows, which get x's shape back, or (clouds, C) pooled ones."""
    parts = _parts(module)
    weights = [part.weight for part in parts if isinstance(part, nn.Linear)]
    batch = as_batch(x, offsets, "x")
    _check(x, batch.rows.dtype, mask, weights[0])
    mask = None if mask is None else mask.reshape(batch.rows.shape[:2])
    device = x.device.type
    operands = (
        torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
    )
    if operands == torch.float16 and backend.runs_cpu_kernels(x):
        operands = torch.float32

    if backend.using_reference() or x.dtype == torch.float64:
        batch.check_offsets()
        result = run(Inputs(*batch, mask, None, Mode.REFERENCE, operands))
    else:
        mode = Mode.TRAINING if any(part.training for part in parts) else Mode.INFERENCE
        by_similarity = sum(weight.numel() for weight in weights) >= _FEWEST_WEIGHTS_TO_GROUP
        with torch.autocast(device, enabled=False):
            result = run(
                Inputs(*batch, mask, group_rows(batch, mask, by_similarity), mode, operands)
            )
    return result if result.dim() == 2 else result.reshape(*x.shape[:-1], result.shape[-1])


def _parts(module: nn.Module) -> list[nn.Module]:
    """As `module.modules()`, which spends most of its time on names."""
    return [
        module,
        *(
            part
            for child in module._modules.values()
            if child is not None
            for part in _parts(child)
        ),
    ]


def _check(x: Tensor, dtype: torch.dtype, mask: Tensor | None, weight: Tensor) -> None:
    require_same_device(weight, x, "x")
    if x.shape[-1] != weight.shape[1]:
        raise ValueError(f"x must be rows of {weight.shape[1]} columns, got {tuple(x.shape)}")
    if weight.dtype != dtype:
        raise TypeError(
            f"x is {x.dtype} and the weights are {weight.dtype}; both must be float32 or both "
            "float64 (for half precision, use autocast)"
        )
    if mask is not None:
        require_tensor(mask, "mask")
        require_same_device(x, mask, "mask")
        if mask.dtype != torch.bool or mask.shape != x.shape[:-1]:
            raise ValueError(
                f"mask must be {tuple(x.shape[:-1])} and bool, "
                f"got {tuple(mask.shape)} and {mask.dtype}"
            )
