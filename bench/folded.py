"""What an expert could do without pointops: fold norms and pooled inputs, and run in chunks."""

import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from bench.published import Published, SubNet

CHUNK = 1024  # points; the widest activation of a chunk is then 4 MB
Compiler = Callable[[nn.Module, tuple[Tensor, ...]], Callable[..., Any]]


class Stack(nn.Module):
    """Folded layers with ReLU between them: pooled, or with a bias for the second layer."""

    def __init__(self, layers: list[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(weight.contiguous() for weight, _ in layers)
        self.biases = nn.ParameterList(bias for _, bias in layers)

    def forward(self, x: Tensor, cloud_bias: Tensor | None = None) -> Tensor:
        for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = F.linear(
                x.relu_() if i else x,
                weight,
                cloud_bias if i == 1 and cloud_bias is not None else bias,
            )
        return x.amax(0) if cloud_bias is None else x


class FoldedSubNet(nn.Module):
    def __init__(self, net: SubNet, compiler: Compiler) -> None:
        super().__init__()
        encoder = [_fold(net.feat, i) for i in (1, 2, 3)]
        (wide, self.bias), *rest = (_fold(net, i) for i in (1, 2, 3, 4))
        self.pooled_weight = wide[:, :1024].contiguous()
        chunk = wide.new_zeros((CHUNK, 6))
        self.matrix = net.feat.stn.matrix
        self.pool_transform = compiler(Stack([_fold(net.feat.stn, i) for i in (1, 2, 3)]), (chunk,))
        self.pool = compiler(Stack(encoder), (chunk,))
        self.decode = compiler(
            Stack([encoder[0], (wide[:, 1024:], self.bias), *rest]), (chunk, self.bias)
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x[0].T
        count = len(rows)
        chunks = torch.cat([rows, rows[:1].expand(-count % CHUNK, 6)]).view(-1, CHUNK, 6)
        pooled = torch.stack([self.pool_transform(chunk) for chunk in chunks]).amax(0).relu()
        chunks = chunks @ self.matrix(pooled[None])
        pooled = torch.stack([self.pool(chunk) for chunk in chunks]).amax(0)
        bias = F.linear(pooled, self.pooled_weight, self.bias)
        return torch.cat([self.decode(chunk, bias) for chunk in chunks])[:count].T[None]


def folded_copy(network: Published, compiler: Compiler = lambda stack, _: stack) -> Published:
    """For one cloud at a time."""
    folded = copy.deepcopy(network)
    for name, net in list(folded.named_modules()):
        if isinstance(net, SubNet):
            folded.set_submodule(name, FoldedSubNet(net, compiler))
    return folded


def _fold(block: nn.Module, number: int) -> tuple[Tensor, Tensor]:
    conv, norm = getattr(block, f"conv{number}"), getattr(block, f"bn{number}", None)
    conv = conv if norm is None else fuse_conv_bn_eval(conv, norm)
    return conv.weight.detach()[..., 0], conv.bias.detach()
