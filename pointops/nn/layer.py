"""One linear layer with its batch norm, and their folding into a single weight and bias."""

import copy
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pointops.arguments import Batch
from pointops.clouds import for_each_row

_Module = TypeVar("_Module", bound="Freezable")


class Layer(nn.Module):
    """The first columns of its input may be `shared`: one row that stands for a whole cloud."""

    def __init__(self, inputs: int, outputs: int, norm: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs) if norm else None
        self.folded = False

    def forward(self, batch: Batch, shared: Tensor | None = None) -> Tensor:
        weight, bias = self._split(shared)
        if shared is None:
            rows = F.linear(batch.rows, weight, bias)
        else:
            rows = F.linear(batch.rows, weight) + for_each_row(bias, batch)
        return rows if self.norm is None else self.norm(rows.flatten(0, 1)).view_as(rows)

    def row_parameters(self, shared: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (out, in) weight and (clouds or 1, out) bias that a kernel applies to each row."""
        weight, bias = self._split(shared)
        if not self.folded:
            # The kernels skip the weights of dead units, so a NaN among them must show elsewhere.
            bias = bias + 0 * weight.detach().sum(1)
        return weight, bias[None] if shared is None else bias

    def fold(self, shared: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A (1, out, in) weight and a (clouds or 1, out) bias with the running statistics."""
        weight, bias = self.row_parameters(shared)
        if self.norm is not None:
            assert self.norm.running_mean is not None and self.norm.running_var is not None
            scale = self.norm.weight * torch.rsqrt(self.norm.running_var + self.norm.eps)
            weight = weight * scale[:, None]
            bias = (bias - self.norm.running_mean) * scale + self.norm.bias
        return weight[None], bias

    def fold_in_place(self) -> None:
        weight, bias = self.fold()
        self.linear.weight.data, self.linear.bias.data = weight[0], bias[0]
        self.norm, self.folded = None, True

    def _split(self, shared: Tensor | None) -> tuple[Tensor, Tensor]:
        """The weight of the per-row columns, and a bias that includes the shared ones."""
        linear = self.linear
        weight, bias = linear.weight, linear.bias
        if shared is None:
            return weight, bias
        return weight[:, shared.shape[1] :], F.linear(shared, weight[:, : shared.shape[1]], bias)


class Freezable(nn.Module):
    """A module that is built from `pointops.nn` layers, or others with a `fold_in_place`."""

    is_frozen = False

    def frozen(self: _Module) -> _Module:
        """A snapshot for inference, with its norms folded once instead of on every call."""
        snapshot = copy.deepcopy(self).eval().requires_grad_(False)
        for layer in list(snapshot.modules()):
            if callable(fold := getattr(layer, "fold_in_place", None)):
                fold()
        snapshot.is_frozen = True
        return snapshot
