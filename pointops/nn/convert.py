"""Reads someone's torch stack into layers."""

import copy
from collections.abc import Iterable, Iterator
from itertools import pairwise

import torch
from torch import nn

from pointops.nn.layer import Layer

_ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh"}


def read_stack(stack: nn.Module | Iterable[nn.Module]) -> tuple[list[Layer], str | None]:
    """The layers and the last one's activation."""
    layers: list[Layer] = []
    activation = None
    for module in _flatten(stack):
        after_linear = bool(layers) and activation is None
        if isinstance(module, nn.Linear | nn.Conv1d) and (not layers or activation == "relu"):
            layers.append(_copy_linear(module))
            activation = None
        elif isinstance(module, nn.BatchNorm1d) and after_linear and layers[-1].norm is None:
            layers[-1].norm = _copy_norm(module, layers[-1].linear)
            layers[-1].train(module.training)
        elif type(module) in _ACTIVATIONS and after_linear:
            activation = _ACTIVATIONS[type(module)]
        else:
            raise ValueError(
                f"cannot convert {module} at this position: each layer must be a Conv1d or Linear, "
                "an optional BatchNorm1d, and a ReLU (the last may end in Tanh or nothing)"
            )
    if not layers:
        raise ValueError("the stack has no Conv1d or Linear layer")
    for before, after in pairwise(layers):
        if before.linear.out_features != after.linear.in_features:
            raise ValueError(f"{after.linear} cannot follow {before.linear}")
    return layers, activation


def _flatten(stack: nn.Module | Iterable[nn.Module]) -> Iterator[nn.Module]:
    if isinstance(stack, Iterable):
        for part in stack:
            yield from _flatten(part)
    elif not isinstance(stack, nn.Identity):
        yield stack


def _copy_linear(module: nn.Linear | nn.Conv1d) -> Layer:
    if isinstance(module, nn.Conv1d):
        unpadded = module.padding in ((0,), "valid", "same")
        if (module.kernel_size, module.stride, module.groups) != ((1,), (1,), 1) or not unpadded:
            raise ValueError(f"cannot convert {module}: it does not act on each point alone")
    weight = module.weight.detach().flatten(1)
    layer = Layer(weight.shape[1], weight.shape[0], norm=False).train(module.training)
    layer.linear.weight = nn.Parameter(weight.clone(), module.weight.requires_grad)
    layer.linear.bias = _copy_or_fill(module.bias, weight[:, 0], 0)
    return layer


def _copy_norm(module: nn.BatchNorm1d, linear: nn.Linear) -> nn.BatchNorm1d:
    if not module.track_running_stats or module.num_features != linear.out_features:
        raise ValueError(f"cannot convert {module}: it needs running statistics of {linear}")
    norm = copy.deepcopy(module)
    norm.weight = _copy_or_fill(module.weight, linear.bias, 1)
    norm.bias = _copy_or_fill(module.bias, linear.bias, 0)
    return norm


def _copy_or_fill(parameter: torch.Tensor | None, like: torch.Tensor, value: float) -> nn.Parameter:
    """A parameter that the original lacks becomes a constant."""
    if parameter is None:
        return nn.Parameter(like.detach().new_full(like.shape, value), requires_grad=False)
    return nn.Parameter(parameter.detach().clone(), parameter.requires_grad)
