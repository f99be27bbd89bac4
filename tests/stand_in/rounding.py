"""Where torch's CUDA kernels round differently from its CPU kernels, in kind and not by chance."""

import functools

import torch
from torch import Tensor

from tests.stand_in.rules import CONVOLUTIONS, PRODUCTS, tensors_in

aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)


def as_on_a_card(op):
    """A function of `op`'s arguments, as CPU tensors."""
    packet = op.overloadpacket
    if packet in PRODUCTS | CONVOLUTIONS and not op._schema.is_mutable:
        return functools.partial(_on_tensor_cores, op)
    if op in (aten.div.Tensor, aten.div_.Tensor):
        return functools.partial(_divide, op)
    if op in (aten._softmax.default, aten._log_softmax.default):
        return lambda x, dim, to_float: op(x.float() if to_float else x, dim, False)
    if op in (aten._softmax_backward_data.default, aten._log_softmax_backward_data.default):
        return lambda gradient, y, dim, dtype: op(gradient, y, dim, y.dtype).to(dtype)
    # A number that torch had wrapped in a tensor arrives bare, and needs the overload for numbers.
    return packet if torch.Tag.pointwise in op.tags else op


def _divide(op, dividend, divisor):
    """A number is inverted once, on the host."""
    if isinstance(divisor, Tensor) or not torch.is_tensor(dividend) or divisor == 0:
        return op(dividend, divisor)
    return dividend.mul_(1 / divisor) if op._schema.is_mutable else dividend * (1 / divisor)


def _on_tensor_cores(op, *args, **kwargs):
    """Sums are float32. So are operands, unless TF32 is allowed: for convolutions, by default."""
    dtype, *others = {x.dtype for x in tensors_in(args)}
    if others or dtype == torch.float64:
        return op(*args, **kwargs)
    backends = torch.backends
    settings = backends.cudnn.conv if op.overloadpacket in CONVOLUTIONS else backends.cuda.matmul
    uses_tf32 = dtype not in _HALVES and settings.fp32_precision == "tf32"

    def operand(x):
        if not isinstance(x, Tensor):
            return x
        return to_tf32(x) if uses_tf32 and x.dim() > 1 else x.float()

    results = op(*map(operand, args), **kwargs)
    if isinstance(results, Tensor):
        return results.to(dtype)
    return [x if x is None else x.to(dtype) for x in results]


def to_tf32(values):
    """The nearest numbers with ten bits of fraction."""
    rounded = ((values.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)
    return rounded.where(values.isfinite(), values)
