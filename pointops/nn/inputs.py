"""A module's input, checked, and the choice of how to run on it."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pointops import backend
from pointops.arguments import Batch, Offsets, as_batch, require_same_device, require_tensor
from pointops.clouds import unmasked_offsets
from pointops.ops.group_rows import group_rows


class Mode(enum.Enum):
    REFERENCE = enum.auto()  # plain torch
    INFERENCE = enum.auto()  # norms folded, whole stacks fused
    TRAINING = enum.auto()  # batch statistics, a kernel for each layer


@dataclass
class Inputs:
    rows: Tensor
    offsets: Tensor | None
    mask: Tensor | None
    order: Tensor | None  # from group_rows
    mode: Mode
    operands: torch.dtype  # of the large products
    _row_count: Tensor | None = None
    _has_rows: Tensor | None = None

    @property
    def batch(self) -> Batch:
        return Batch(self.rows, self.offsets)

    @property
    def layout(self) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        return self.offsets, self.mask, self.order

    def row_count(self) -> Tensor:
        """The unmasked rows of all clouds, and at least one. It is counted once."""
        if self._row_count is None and self.mask is not None:
            self._row_count = self.mask.sum().clamp(min=1).float()
        elif self._row_count is None:
            count = max(self.rows.shape[0] * self.rows.shape[1], 1)
            self._row_count = self.rows.new_full((), count, dtype=torch.float32)
        return self._row_count

    def has_rows(self) -> Tensor:
        """Which clouds are not empty. They are found once."""
        if self._has_rows is None:
            self._has_rows = unmasked_offsets(self.batch, self.mask).diff() > 0
        return self._has_rows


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
        order = group_rows(batch, mask, sum(weight.numel() for weight in weights))
        with torch.autocast(device, enabled=False):
            result = run(Inputs(*batch, mask, order, mode, operands))
    return result if result.dim() == 2 else result.reshape(*x.shape[:-1], result.shape[-1])


def _parts(module: nn.Module) -> list[nn.Module]:
    """As `module.modules()`, which spends most of its time on names."""
    children = [child for child in module._modules.values() if child is not None]
    return [module, *(part for child in children for part in _parts(child))]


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
