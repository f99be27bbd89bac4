"""Blocks that pass information between the cells of one level of a pyramid."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops
from pointops.models.base.devices import attention_for_any_shape
from pointops.models.networks.local.pyramid import Level
from pointops.nn import SharedMLP

HEAD_WIDTH = 32
_MOST_KEYS = 2048  # keeps attention linear in clouds that fill a volume
_SWATCHES, _SWATCH_WIDTH = 24, 16


class Mixer(nn.Module):
    """Residual blocks that compare each cell with its neighbours, and one that looks further.

    The latter lets distant parts of one material, or under one lamp, inform each other.
    """

    def __init__(self, width: int, blocks: int, attends: bool) -> None:
        super().__init__()
        self.local = nn.ModuleList(
            SharedMLP([2 * width, 3 * width // 2, width], last_activation=None)
            for _ in range(blocks)
        )
        self.distant = _Attention(width) if attends else _Palette(width)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        for index, mlp in enumerate(self.local):
            x = x + mlp(torch.cat([x, pointops.neighbor_max(x, level.neighbors) - x], 1))
            if index == 0:
                x = x + self.distant(x, level.counts)
        return x


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, counts: list[int]) -> Tensor:
        mixed = []
        for cloud in self.project(x).unflatten(1, (3, -1, HEAD_WIDTH)).split(counts):
            query, key, value = cloud.permute(1, 2, 0, 3)[:, None]
            stride = len(cloud) // _MOST_KEYS + 1
            with attention_for_any_shape(x):
                heads = F.scaled_dot_product_attention(
                    query, key[:, :, ::stride], value[:, :, ::stride]
                )
            mixed.append(heads[0].transpose(0, 1).flatten(1))
        return self.output(torch.cat(mixed))


class _Palette(nn.Module):
    """Sorts cells softly into a few swatches, and compares each cell with its swatches' means."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = SharedMLP([width, _SWATCHES + _SWATCH_WIDTH], last_activation=None)
        self.output = nn.Linear(_SWATCH_WIDTH, width)

    def forward(self, x: Tensor, counts: list[int]) -> Tensor:
        scores, values = self.project(x).split([_SWATCHES, _SWATCH_WIDTH], 1)
        clouds = zip((3 * scores).softmax(1).split(counts), values.split(counts), strict=True)
        means = [share @ ((share / (share.sum(0) + 1)).T @ value) for share, value in clouds]
        return self.output(torch.cat(means) - values)
