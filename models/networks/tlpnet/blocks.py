import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.models.base.devices import attention_for_any_shape

_HEAD_WIDTH = 32
_MOST_KEYS = 1024  # keeps attention linear in large images


class Conv(nn.Module):
    """A convolution with its norm and ReLU, or a plain one. Its weight is a matrix, for Muon."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, *, plain: bool = False
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(size * size * inputs, outputs)
        self.norm = None if plain else nn.BatchNorm2d(outputs)
        self.size, self.stride, self.plain = size, stride, plain

    def forward(self, x: Tensor) -> Tensor:
        weight = self.linear.weight.unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        x = F.conv2d(x, weight, self.linear.bias, self.stride, (self.size - self.stride) // 2)
        x = x if self.norm is None else self.norm(x)
        return x if self.plain else x.relu_()

    def fold_in_place(self) -> None:
        if self.norm is not None:
            self.linear, self.norm = nn.utils.fuse_linear_bn_eval(self.linear, self.norm), None


class Block(nn.Module):
    """A transformer block whose feed-forward part is 3x3, which also tells tokens their place."""

    def __init__(self, width: int, *, attends: bool) -> None:
        super().__init__()
        self.attention = _Attention(width) if attends else None
        self.spread, self.project = Conv(width, width, 3), Conv(width, width, 1, plain=True)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.project(self.spread(x))
        return x if self.attention is None else x + self.attention(x)


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.heads = nn.MultiheadAttention(width, width // _HEAD_WIDTH, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        keys = queries = self.norm(x.flatten(2).mT)
        if queries.shape[1] > _MOST_KEYS:
            stride = int((queries.shape[1] / _MOST_KEYS) ** 0.5) + 1
            pooled = F.avg_pool2d(queries.mT.view_as(x), stride, ceil_mode=True)
            keys = pooled.flatten(2).mT
        # On a CPU, attention's backward pass is ten times slower in bfloat16.
        with torch.autocast("cpu", enabled=False), attention_for_any_shape(x):
            queries, keys = (tokens.to(self.norm.weight.dtype) for tokens in (queries, keys))
            mixed = self.heads(queries, keys, keys, need_weights=False)[0]
        return mixed.mT.view_as(x).to(x.dtype)


def doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")
