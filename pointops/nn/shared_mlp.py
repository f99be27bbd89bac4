from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from pointops.arguments import Batch, Offsets
from pointops.nn.convert import read_stack
from pointops.nn.inputs import Grouped, run_module
from pointops.nn.layer import Freezable, Layer
from pointops.ops.shared_mlp import shared_mlp, shared_mlp_max
from pointops.reference.clouds import max_pool

Folded = list[tuple[Tensor, Tensor]]
_Stack = TypeVar("_Stack", bound="SharedMLP")


class SharedMLP(Freezable):
    """Linear + batch norm + ReLU layers, applied to every row of (B, N, C) or (N, C) input.

    `widths` runs from the input's to the output's. `norm` is one flag or one per layer.
    `last_activation` is "relu", "tanh" or None. Rows where `mask` is false enter no statistic and
    give zeros.
    """

    _kernel = staticmethod(shared_mlp)

    def __init__(
        self,
        widths: Sequence[int],
        *,
        norm: bool | Sequence[bool] = True,
        last_activation: str | None = "relu",
    ) -> None:
        super().__init__()
        if len(widths) < 2 or min(widths) < 1:
            raise ValueError(f"widths must be two or more positive integers, got {widths}")
        if last_activation not in ("relu", "tanh", None):
            raise ValueError(
                f'last_activation must be "relu", "tanh" or None, got {last_activation!r}'
            )
        norms = [norm] * (len(widths) - 1) if isinstance(norm, bool) else list(norm)
        if len(norms) != len(widths) - 1:
            raise ValueError(f"norm must be one flag or {len(widths) - 1} flags, got {norm}")
        self.layers = nn.ModuleList(
            Layer(inputs, outputs, flag)
            for (inputs, outputs), flag in zip(pairwise(widths), norms, strict=True)
        )
        self.last_activation = last_activation

    @classmethod
    def from_torch(cls: type[_Stack], stack: nn.Module | Iterable[nn.Module]) -> _Stack:
        """A copy of a sequence of Conv1d (size 1) or Linear, BatchNorm1d and ReLU modules.

        The copy takes points as rows, also where the original took (B, C, N).
        """
        layers, last_activation = read_stack(stack)
        module = cls([1, 1], last_activation=last_activation)
        module.layers = nn.ModuleList(layers)
        module.training = module.layers.training = any(layer.training for layer in layers)
        return module

    def forward(self, x: Tensor, offsets: Offsets = None, mask: Tensor | None = None) -> Tensor:
        return run_module(self, x, offsets, mask, self.fused, self.plain)

    def fold(self, shared: Tensor | None = None) -> Folded:
        return [layer.fold(shared if i == 0 else None) for i, layer in enumerate(self._layers())]

    def fused(
        self, grouped: Grouped, before: Folded | None = None, shared: Tensor | None = None
    ) -> Tensor:
        """Runs the kernel on the folded layers `before` and then on this stack."""
        layers = (before or []) + self.fold(shared)
        weights, biases = [weight for weight, _ in layers], [bias for _, bias in layers]
        result = self._kernel(*grouped, weights, biases, self.last_activation == "relu")
        return result.tanh() if self.last_activation == "tanh" else result

    def plain(self, batch: Batch, shared: Tensor | None = None) -> Tensor:
        rows = batch.rows
        for i, layer in enumerate(self._layers()):
            rows = layer(Batch(rows.relu() if i else rows, batch.offsets), None if i else shared)
        return rows if self.last_activation is None else getattr(torch, self.last_activation)(rows)

    def extra_repr(self) -> str:
        return f"last_activation={self.last_activation!r}"

    def _layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]


class SharedMLPMax(SharedMLP):
    """A `SharedMLP` max-pooled over each cloud, to (B, widths[-1]). An empty cloud gives zeros."""

    _kernel = staticmethod(shared_mlp_max)

    def plain(self, batch: Batch, shared: Tensor | None = None) -> Tensor:
        return max_pool(Batch(super().plain(batch, shared), batch.offsets), None)
