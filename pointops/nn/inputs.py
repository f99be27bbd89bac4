"""A layer's input, and the choice between the kernels and plain torch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.arguments import Batch, Offsets, as_batch, require_same_device, require_tensor
from pointops.backend import using_reference
from pointops.ops.group_rows import group_rows

# Grouping a row by similarity costs about as much as this many multiply-adds save.
_FEWEST_WEIGHTS_TO_GROUP = 16384


class Grouped(NamedTuple):
    """The leading arguments of the fused ops."""

    rows: Tensor
    offsets: Tensor | None
    mask: Tensor | None
    order: Tensor


def run_module(
    module: nn.Module,
    x: Tensor,
    offsets: Offsets,
    mask: Tensor | None,
    fused: Callable[[Grouped], Tensor],
    plain: Callable[[Batch], Tensor],
) -> Tensor:
    """Checks the input, and gives it to `fused` or its unmasked rows to `plain`.

    Either returns (B, N, C) rows, which get x's shape back, or (clouds, C) pooled ones.
    """
    weights = [part.weight for part in module.modules() if isinstance(part, nn.Linear)]
    batch = as_batch(x, offsets, "x")
    require_same_device(weights[0], x, "x")
    if x.shape[-1] != weights[0].shape[1]:
        raise ValueError(f"x must be rows of {weights[0].shape[1]} columns, got {tuple(x.shape)}")
    if weights[0].dtype != batch.rows.dtype:
        raise TypeError(
            f"x is {x.dtype} and the weights are {weights[0].dtype}; both must be float32 or both "
            "float64 (for half precision, use autocast)"
        )
    if mask is not None:
        require_tensor(mask, "mask")
        require_same_device(x, mask, "mask")
        if mask.dtype != torch.bool or mask.shape != x.shape[:-1]:
            raise ValueError(
                f"mask must be {tuple(x.shape[:-1])} and bool, got {tuple(mask.shape)} and {mask.dtype}"
            )
        mask = mask.reshape(batch.rows.shape[:2])

    training = any(part.training for part in module.modules())
    if training or using_reference() or x.dtype == torch.float64:
        result = _on_unmasked_rows(plain, batch, mask)
    else:
        by_similarity = sum(weight.numel() for weight in weights) >= _FEWEST_WEIGHTS_TO_GROUP
        with torch.autocast(x.device.type, enabled=False):
            result = fused(Grouped(*batch, mask, group_rows(batch, mask, by_similarity)))
    return result if result.dim() == 2 else result.reshape(*x.shape[:-1], result.shape[-1])


def _on_unmasked_rows(
    plain: Callable[[Batch], Tensor], batch: Batch, mask: Tensor | None
) -> Tensor:
    batch.check_offsets()
    if mask is None or mask.all():
        return plain(batch)
    starts = batch.offsets
    if starts is None:
        starts = torch.arange(batch.clouds + 1, device=mask.device) * mask.shape[1]
    offsets = F.pad(mask.flatten().cumsum(0), (1, 0))[starts]
    result = plain(Batch(batch.rows[mask][None], offsets))
    if result.dim() == 2:
        return result
    return result.new_zeros((*mask.shape, result.shape[2])).index_put((mask,), result[0])
