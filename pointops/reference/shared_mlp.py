import torch.nn.functional as F
from torch import Tensor

from pointops.arguments import Batch
from pointops.clouds import for_each_row, times_own_matrix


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
        x = times_own_matrix(Batch(x, offsets), weight.mT) + for_each_row(bias, batch)
        x = x.relu() if last_relu or index < len(weights) - 1 else x
    return x if mask is None else x.where(mask[..., None], 0)


def winners_only(
    winners: Tensor,
    x: Tensor,
    offsets: Tensor | None,
    weights: list[Tensor],
    biases: list[Tensor],
    last_relu: bool,
) -> Tensor:
    """The pooled result, from the one row that each (cloud, unit) takes it from."""
    present = winners >= 0
    rows = Batch(x, offsets).starts()[:-1, None] + winners
    hidden = F.pad(x.flatten(0, 1), (0, 0, 0, 1))[rows.where(present, -1)]
    hidden = shared_mlp(hidden, None, None, weights[:-1], biases[:-1], True)
    pooled = (hidden * weights[-1]).sum(-1) + biases[-1]
    return (pooled.relu() if last_relu else pooled).where(present, 0)
