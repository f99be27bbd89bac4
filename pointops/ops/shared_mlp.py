"""Stacks of folded layers. `pointops.nn` is their public face.

Both ops take float32 rows, the mask and the `order` made from it by `group_rows`, and for each
layer a (clouds or 1, out, in) weight and a (clouds or 1, out) bias, with a ReLU between layers.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import backend
from pointops.arguments import Batch
from pointops.ops.registry import Op
from pointops.reference import shared_mlp as reference

_INPUTS = (
    "Tensor x, Tensor? offsets, Tensor? mask, Tensor order, Tensor[] weights, Tensor[] biases, "
    "bool last_relu, ScalarType operands"
)


class _Call(NamedTuple):
    x: Tensor
    offsets: Tensor | None
    mask: Tensor | None
    order: Tensor
    weights: list[Tensor]
    biases: list[Tensor]
    last_relu: bool
    operands: torch.dtype

    def layers(self) -> tuple[list[Tensor], list[Tensor], bool]:
        return self.weights, self.biases, self.last_relu

    def precision(self) -> str:
        """float32 follows torch's setting for CUDA matrix products."""
        if self.operands == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32":
            return "tf32"
        return str(self.operands).removeprefix("torch.")

    def shortened(self) -> "_Call":
        """Runs the first layers, if there are more than a kernel takes, and leaves the others."""
        excess = len(self.weights) - backend.kernels_for(self.x.device).MAX_LAYERS
        if excess <= 0:
            return self
        first = self._replace(weights=self.weights[:excess], biases=self.biases[:excess])
        x = _run_rows(*first._replace(last_relu=True))
        return self._replace(x=x, weights=self.weights[excess:], biases=self.biases[excess:])


def _allocate_rows(*inputs: Any) -> Tensor:
    call = _Call(*inputs)
    return call.x.new_empty((*call.x.shape[:2], call.weights[-1].shape[1]))


def _run_rows(*inputs: Any) -> Tensor:
    call, result = _Call(*inputs).shortened(), _allocate_rows(*inputs)
    rows = call.x, call.offsets, call.mask, call.order
    backend.launch("shared_mlp", *rows, *call.layers(), call.precision(), result)
    return result


def _dense_rows(_result: Tensor, *inputs: Any) -> Tensor:
    call = _Call(*inputs)
    return reference.shared_mlp(call.x, call.offsets, call.mask, *call.layers())


def _allocate_pooled(*inputs: Any) -> tuple[Tensor, Tensor]:
    call = _Call(*inputs)
    shape = (Batch(call.x, call.offsets).clouds, call.weights[-1].shape[1])
    return call.x.new_empty(shape), call.x.new_empty(shape, dtype=torch.int32)


def _run_pooled(*inputs: Any) -> tuple[Tensor, Tensor]:
    call, outputs = _Call(*inputs).shortened(), _allocate_pooled(*inputs)
    rows = call.x, call.offsets, call.order
    backend.launch("shared_mlp_max", *rows, *call.layers(), call.precision(), *outputs)
    return outputs


def _dense_winners(outputs: tuple[Tensor, Tensor], *inputs: Any) -> Tensor:
    call, (_, winners) = _Call(*inputs), outputs
    return reference.winners_only(winners, call.x, call.offsets, *call.layers())


shared_mlp = Op(f"shared_mlp({_INPUTS}) -> Tensor", _run_rows, _allocate_rows)
shared_mlp.differentiate_as(_dense_rows)
shared_mlp_max = Op(f"shared_mlp_max({_INPUTS}) -> (Tensor, Tensor)", _run_pooled, _allocate_pooled)
shared_mlp_max.differentiate_as(_dense_winners)
