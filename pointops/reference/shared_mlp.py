from typing import Any

from torch import Tensor

from pointops.arguments import Batch
from pointops.reference.clouds import for_each_row, max_pool


def shared_mlp(
    x: Tensor,
    offsets: Tensor | None,
    mask: Tensor | None,
    weights: list[Tensor],
    biases: list[Tensor],
    last_relu: bool,
) -> Tensor:
    batch = Batch(x, offsets)
    x = x if mask is None else x.where(mask[..., None], 0)
    for index, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if offsets is None or weight.shape[0] == 1:
            x = x @ weight.mT
        else:
            x = (for_each_row(weight, batch) @ x[..., None])[..., 0]
        x = x + for_each_row(bias, batch)
        x = x.relu() if last_relu or index < len(weights) - 1 else x
    return x if mask is None else x.where(mask[..., None], 0)


def shared_mlp_max(x: Tensor, offsets: Tensor | None, mask: Tensor | None, *stack: Any) -> Tensor:
    return max_pool(Batch(shared_mlp(x, offsets, mask, *stack), offsets), mask)
