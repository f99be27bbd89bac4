"""Checks and conversions that the ops and layers share."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops.errors import InputError

MAX_CLOUD_ROWS = 2**31 - 2  # kernels number the rows of one cloud with 32 bits
Offsets = Tensor | Sequence[int] | None


class Batch(NamedTuple):
    """Clouds as the ops take them: (B, N, C) rows, or (1, N, C) rows that `offsets` divides."""

    rows: Tensor
    offsets: Tensor | None

    @property
    def clouds(self) -> int:
        return self.rows.shape[0] if self.offsets is None else self.offsets.shape[0] - 1

    def starts(self) -> Tensor:
        """Offsets into the flattened rows, also for an even batch."""
        if self.offsets is not None:
            return self.offsets
        return torch.arange(self.clouds + 1, device=self.rows.device) * self.rows.shape[1]

    def check_offsets(self, name: str = "offsets") -> None:
        """Reads the offsets' values, so it belongs inside an op, out of a compiler's sight."""
        count = self.rows.shape[1]
        sizes = [count]
        if self.offsets is not None:
            if self.offsets.is_cuda and torch.cuda.is_current_stream_capturing():
                return  # a graph cannot read them; the warm-up call before its capture did
            values = self.offsets.tolist()
            sizes = list(map(operator.sub, values[1:], values))
            if values[0] != 0 or values[-1] != count or min(sizes, default=0) < 0:
                shown = values if len(values) <= 8 else [*values[:3], "...", *values[-3:]]
                raise ValueError(
                    f"{name} must rise from 0 to the number of rows ({count}), with one entry more "
                    f"than there are clouds, as in [0, {2 * count // 5}, {count}]; got {shown}"
                )
        if max(sizes, default=0) > MAX_CLOUD_ROWS:
            raise ValueError(f"one cloud can have at most {MAX_CLOUD_ROWS} rows, got {max(sizes)}")


def as_values(values: Any, dtype: torch.dtype, device: torch.device | None = None) -> Tensor:
    """A small argument, given as a tensor, an array or numbers."""
    if isinstance(values, Tensor):
        return values.to(device=device, dtype=dtype)
    return torch.tensor(values, dtype=dtype, device=device)


def require_tensor(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch tensor, got {type(value).__name__}")


def require_same_device(first: Tensor, second: Tensor, name: str) -> None:
    if first.device != second.device:
        raise ValueError(f"{name} is on {second.device}, but the other input is on {first.device}")


def as_real(values: Tensor, name: str) -> Tensor:
    """float32 or float64; half precision is widened."""
    require_tensor(values, name)
    if not values.is_floating_point():
        raise TypeError(f"{name} must be floating point, got {values.dtype}")
    return values if values.dtype == torch.float64 else values.float()


def as_batch(rows: Tensor, offsets: Offsets, name: str) -> Batch:
    rows = as_real(rows, name)
    if rows.dim() not in (2, 3):
        raise ValueError(f"{name} must be (N, C) or (B, N, C), got {tuple(rows.shape)}")
    if offsets is None:
        return Batch(rows if rows.dim() == 3 else rows[None], None)
    if rows.dim() == 3:
        raise ValueError(f"offsets go with packed (N, C) {name}, got {tuple(rows.shape)}")
    offsets = torch.as_tensor(offsets, device=rows.device)
    if (
        offsets.dim() != 1
        or offsets.shape[0] == 0
        or offsets.dtype not in (torch.int32, torch.int64)
    ):
        raise ValueError(
            "offsets must be a list of integers that rises from 0 to the number of rows"
        )
    return Batch(rows[None], offsets.long())


def as_points(points: Tensor, offsets: Offsets, name: str = "points") -> Batch:
    batch = as_batch(points, offsets, name)
    if points.shape[-1] < 3:
        raise ValueError(
            f"{name} must have x, y, z as its first columns, got {tuple(points.shape)}"
        )
    return batch


def as_count(k: int) -> int:
    k = k if isinstance(k, int) else operator.index(k)
    if not 1 <= k <= MAX_CLOUD_ROWS:
        raise InputError(f"k must be between 1 and {MAX_CLOUD_ROWS}, got {k}")
    return k


def as_positive(value: float, name: str) -> float:
    if not 0 < value < float("inf"):
        raise InputError(f"{name} must be positive and finite, got {value}")
    return float(value)
