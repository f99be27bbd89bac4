from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn

from pointops.arguments import Batch, Offsets
from pointops.clouds import max_pool, unmasked_offsets
from pointops.nn.convert import read_stack
from pointops.nn.inputs import Inputs, Mode, run_module
from pointops.nn.layer import Freezable, Layer
from pointops.nn.training import train_pooled, train_rows
from pointops.ops.shared_mlp import shared_mlp, shared_mlp_max

Folded = list[tuple[Tensor, Tensor]]
_Stack = TypeVar("_Stack", bound="SharedMLP")


class SharedMLP(Freezable):
    """Linear + batch norm + ReLU layers, applied to every row of (B, N, C) or (N, C) input.

    `widths` runs from the input's to the output's. `norm` is one flag or one per layer.
    `last_activation` is "relu", "tanh" or None. Rows where `mask` is false enter no statistic and
    give zeros.
    """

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
    def head(
        cls: type[_Stack], widths: Sequence[int], last_activation: str | None = None
    ) -> _Stack:
        """A stack whose last layer has no norm."""
        norm = [True] * (len(widths) - 2) + [False]
        return cls(widths, norm=norm, last_activation=last_activation)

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
        return run_module(self, x, offsets, mask, self.run)

    def run(
        self, inputs: Inputs, shared: Tensor | None = None, before: Folded | None = None
    ) -> Tensor:
        """`shared` (clouds, C) leads each of a cloud's rows. In inference, `before` runs first."""
        if self._uses_batch_statistics() and inputs.rows.shape[0] * inputs.rows.shape[1] == 1:
            raise ValueError(
                "to train, batch norm needs more than one row, and a PointNet more than one cloud"
            )
        relu = self.last_activation == "relu"
        if inputs.mode is Mode.INFERENCE:
            result = self._infer(inputs, (before or []) + self.fold(shared), relu)
        elif inputs.mode is Mode.TRAINING:
            result = self._train(inputs, shared, relu)
        else:
            result = self._reference(inputs, shared)
            result = result.relu() if relu else result
        return result.tanh() if self.last_activation == "tanh" else result

    def fold(self, shared: Tensor | None = None) -> Folded:
        first, *others = self._layers()
        return [first.fold(shared), *(layer.fold() for layer in others)]

    def extra_repr(self) -> str:
        return f"last_activation={self.last_activation!r}"

    def _layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def _uses_batch_statistics(self) -> bool:
        return any(layer.norm is not None and layer.norm.training for layer in self._layers())

    def _infer(self, inputs: Inputs, layers: Folded, relu: bool) -> Tensor:
        return shared_mlp(*_kernel_arguments(inputs, layers, relu))

    def _train(self, inputs: Inputs, shared: Tensor | None, relu: bool) -> Tensor:
        return train_rows(self._layers(), inputs, shared, relu)

    def _reference(self, inputs: Inputs, shared: Tensor | None) -> Tensor:
        rows = self._on_unmasked_rows(inputs, shared).rows
        if inputs.mask is None:
            return rows
        return rows.new_zeros((*inputs.mask.shape, rows.shape[2])).index_put(
            (inputs.mask,), rows[0]
        )

    def _on_unmasked_rows(self, inputs: Inputs, shared: Tensor | None) -> Batch:
        rows, offsets = inputs.batch
        if inputs.mask is not None:
            rows, offsets = rows[inputs.mask][None], unmasked_offsets(inputs.batch, inputs.mask)
        first, *others = self._layers()
        rows = first(Batch(rows, offsets), shared)
        for layer in others:
            rows = layer(Batch(rows.relu(), offsets))
        return Batch(rows, offsets)


class SharedMLPMax(SharedMLP):
    """A `SharedMLP` max-pooled over each cloud, to (B, widths[-1]). An empty cloud gives zeros."""

    def _infer(self, inputs: Inputs, layers: Folded, relu: bool) -> Tensor:
        pooled, _ = shared_mlp_max(*_kernel_arguments(inputs, layers, relu))
        return pooled

    def _train(self, inputs: Inputs, shared: Tensor | None, relu: bool) -> Tensor:
        return train_pooled(self._layers(), inputs, relu)

    def _reference(self, inputs: Inputs, shared: Tensor | None) -> Tensor:
        return max_pool(self._on_unmasked_rows(inputs, shared))


def _kernel_arguments(inputs: Inputs, layers: Folded, relu: bool) -> tuple:
    weights, biases = [weight for weight, _ in layers], [bias for _, bias in layers]
    return inputs.rows, *inputs.layout, weights, biases, relu, inputs.operands
