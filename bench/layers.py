"""Shared MLPs with other people's widths, on random weights."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from bench import runtimes
from bench.harness import Call, Case, Contestant
from bench.inputs import Inputs
from pointops.nn import SharedMLP, SharedMLPMax


class _Theirs(nn.Module):
    """On (B, C, N), as in most published code."""

    def __init__(self, widths: list[int], pooled: bool) -> None:
        super().__init__()
        self.layers, self.pooled = nn.Sequential(), pooled
        for inputs, outputs in pairwise(widths):
            self.layers += nn.Sequential(
                nn.Conv1d(inputs, outputs, 1), nn.BatchNorm1d(outputs), nn.ReLU()
            )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).amax(2) if self.pooled else self.layers(x)


class _OnRows(nn.Module):
    """The same on (B, N, C), with the norms folded."""

    def __init__(self, theirs: _Theirs) -> None:
        super().__init__()
        parts: list[Any] = list(theirs.layers.children())
        self.layers, self.pooled = nn.Sequential(), theirs.pooled
        for conv, norm in zip(parts[::3], parts[1::3], strict=True):
            fused = nn.utils.fuse_conv_bn_eval(conv, norm)
            linear = nn.Linear(fused.in_channels, fused.out_channels)
            linear.load_state_dict({"weight": fused.weight[..., 0], "bias": fused.bias})
            self.layers += nn.Sequential(linear, nn.ReLU(inplace=True))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x).amax(1) if self.pooled else self.layers(x)


def case(
    inputs: Inputs, widths: list[int], pooled: bool, shape: tuple[int, int], train: bool
) -> Case:
    """Training is a forward and a backward pass, with batch statistics."""
    torch.manual_seed(0)
    theirs, rows = _Theirs(widths, pooled).train(train), torch.randn(*shape, widths[0])

    def timed(module: Callable[..., Any], x: Tensor) -> Call:
        if not train:
            return partial(module, x)
        return torch.enable_grad()(lambda: module(x).square().mean().backward())

    def ours() -> Call:
        module = (SharedMLPMax if pooled else SharedMLP).from_torch(copy.deepcopy(theirs.layers))
        return timed(module if train else module.frozen(), rows)

    def peer(build: Callable[..., Any]) -> Call:
        channels = rows.mT.contiguous()
        return timed(build(theirs, (channels,), inputs.threads), channels)

    contestants = [
        Contestant("pointops", ours, role="ours"),
        Contestant("torch", partial(peer, lambda module, *_: module)),
    ]
    if not train:
        contestants += [
            Contestant("torch, folded", lambda: timed(_OnRows(theirs), rows)),
            Contestant(
                "ONNX Runtime", partial(peer, runtimes.onnx_runtime), needs=("onnx", "onnxruntime")
            ),
            Contestant("OpenVINO", partial(peer, runtimes.openvino), needs=("onnx", "openvino")),
        ]
    return Case("", contestants)
