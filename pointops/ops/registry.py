"""Registers ops with torch.library."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils import _pytree as pytree

from pointops.backend import using_reference

_library = torch.library.Library("pointops", "DEF")


class Op:
    """A torch op, called through the dispatcher or, under `use_reference`, in plain torch.

    `allocate(*inputs)` makes the empty outputs and is also the fake kernel. `run(*inputs)` gets
    contiguous tensors. The ops behind `pointops.nn` have no `reference`: the layers never call them
    under `use_reference`.
    """

    def __init__(
        self,
        schema: str,
        run: Callable[..., Any],
        allocate: Callable[..., Any],
        reference: Callable[..., Any] | None = None,
        tags: tuple[torch.Tag, ...] = (),
    ) -> None:
        name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag, *tags])
        _library.impl(name, lambda *inputs: run(*map(_packed, inputs)), "CompositeExplicitAutograd")
        torch.library.register_fake(f"pointops::{name}", allocate, lib=_library)
        self.fused = getattr(torch.ops.pointops, name).default
        self.reference = reference or self.fused

    def __call__(self, *inputs: Any) -> Any:
        return (self.reference if using_reference() else self.fused)(*inputs)

    def differentiate_as(self, expression: Callable[..., Any]) -> None:
        """Takes the op's gradient from `expression(outputs, *inputs)`.

        That is plain torch with the same derivative as the op's floating-point outputs. It may use
        the outputs, as constants, to skip a search.
        """

        def setup_context(ctx: Any, inputs: tuple, output: Any) -> None:
            leaves, ctx.structure = pytree.tree_flatten((output, *inputs))
            ctx.first_input = len(pytree.tree_leaves(output))
            ctx.constants = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            ctx.save_for_backward(*(leaf if isinstance(leaf, Tensor) else None for leaf in leaves))

        @once_differentiable
        def backward(ctx: Any, *gradients: Tensor) -> tuple:
            leaves = [
                constant if saved is None else saved.detach()
                for constant, saved in zip(ctx.constants, ctx.saved_tensors, strict=True)
            ]
            needed = pytree.tree_leaves(ctx.needs_input_grad)
            varied = [ctx.first_input + i for i, wanted in enumerate(needed) if wanted]

            def evaluate(*values: Tensor) -> tuple:
                replaced = dict(zip(varied, values, strict=True))
                merged = [replaced.get(i, leaf) for i, leaf in enumerate(leaves)]
                results = expression(*pytree.tree_unflatten(merged, ctx.structure))
                return tuple(pytree.tree_leaves(results))

            with torch.autocast(leaves[0].device.type, enabled=False):
                results, pull_back = torch.func.vjp(evaluate, *(leaves[i] for i in varied))[:2]
                found = iter(pull_back(gradients[: len(results)]))
            return pytree.tree_map(
                lambda wanted: next(found) if wanted else None, ctx.needs_input_grad
            )

        torch.library.register_autograd(
            self.fused, backward, setup_context=setup_context, lib=_library
        )


def _packed(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.contiguous()
    return [_packed(item) for item in value] if isinstance(value, list) else value
