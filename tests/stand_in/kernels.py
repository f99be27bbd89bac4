"""The stand-in's kernels: torch's CPU kernels and pointops' emulated ones, on the same memory."""

import functools
import sys
import types
import warnings

import torch
from torch import Tensor

from tests.emulator import build as emulator
from tests.stand_in import card, graphs, rounding, rules
from tests.stand_in.build import runtime

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")
_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)
# These have one kernel for all devices, which chooses among libraries by the device.
_CHOOSERS = {aten.copy_, aten.convolution, aten.convolution_backward}
_LAUNCH_NOTHING = {aten.empty, aten.empty_strided, aten._local_scalar_dense}


def install():
    with warnings.catch_warnings(action="ignore"):  # about replacing a CUDA build's kernels
        for op in _ops_with_kernels():
            kernel = _reshape if _only_reshapes(op) else _compute
            _library.impl(op, functools.partial(kernel, op), "CUDA")
        for key in ("AutogradCUDA", "CUDA"):
            _library.impl(aten.scaled_dot_product_attention.default, _attend, key)
    sys.modules["_pointops_cuda"] = _pointops_kernels()


def _ops_with_kernels():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(aten, packet), overload or "default")
            if (
                has_kernel(name, "CPU")
                or has_kernel(name, "CUDA")
                or op.overloadpacket in _CHOOSERS
            ):
                yield op


def _only_reshapes(op):
    return op.is_view or torch.Tag.inplace_view in op.tags or op.overloadpacket is aten.is_set_to


def _reshape(op, *args, **kwargs):
    return op.redispatch(_CPU, *args, **kwargs)


def _compute(op, *args, **kwargs):
    results = _computed(op, args, kwargs)
    if graphs.is_capturing() and op.overloadpacket not in _LAUNCH_NOTHING:
        graphs.note_step(functools.partial(_repeat, op, _frozen(args), kwargs, results))
    return results


def _repeat(op, args, kwargs, results):
    fresh = _computed(op, args, kwargs)
    for kept, new in zip(*(rules.tensors_in([x]) for x in (results, fresh)), strict=True):
        if kept is not new:
            runtime().on_host(kept).copy_(runtime().on_host(new))


def _frozen(arguments):
    """A graph keeps the values of what was on the host."""
    return _map(lambda x: x.clone() if x.is_cpu else x, arguments)


def _computed(op, args, kwargs):
    arguments = rules.Arguments(op, args, kwargs)
    rules.check(arguments)
    if rules.waits(arguments):
        card.note_wait(op.name())
    if op.overloadpacket not in _LAUNCH_NOTHING:
        card.note_launch(op.name())
    twins = {id(x): runtime().on_host(x) for x in arguments.tensors() if x.is_cuda}
    args, values = _map(lambda x: twins.get(id(x), x), (args, list(kwargs.values())))
    kwargs = dict(zip(kwargs, values, strict=True))
    if "device" in kwargs:
        kwargs["device"] = "cpu"
    if any(argument.name == "generator" for argument in op._schema.arguments):
        kwargs["generator"] = card.generator
    with torch.no_grad(), torch._C._DisableAutocast():
        results = rounding.as_on_a_card(op)(*args, **kwargs)

    originals = {id(twins.get(id(x), x)): x for x in arguments.written()}
    for original in originals.values():
        twin = twins.get(id(original), original)
        if twin.shape != original.shape:  # the op resized its `out`
            original.set_(runtime().on_card(twin))
    return _map(lambda x: originals[id(x)] if id(x) in originals else runtime().on_card(x), results)


def _attend(query, key, value, mask=None, *args, **kwargs):
    """In plain torch. On the newest cards torch prefers cuDNN, which plans for each new shape."""
    if query.element_size() == 2 and torch.backends.cuda.cudnn_sdp_enabled():
        card.note_launch("cuDNN attention")
    if mask is not None and mask.dtype == torch.bool:
        mask = mask.to(query.dtype).log()
    return aten._scaled_dot_product_attention_math(query, key, value, mask, *args, **kwargs)[0]


def _map(function, value):
    """Several times faster than torch's tree_map, which would be most of a small op's time."""
    if isinstance(value, list | tuple):
        return tuple(_map(function, item) for item in value)
    return function(value) if isinstance(value, Tensor) else value


def _pointops_kernels():
    def checked(name, kernel, context, *arguments):
        rules.check_pointers(name, arguments)
        if graphs.is_capturing():
            graphs.note_step(functools.partial(kernel, context, *_frozen(arguments)))
        before = emulator.launches()
        kernel(context, *arguments)
        for _ in range(emulator.launches() - before):
            card.note_launch(f"pointops::{name}")

    module = types.ModuleType("_pointops_cuda")
    vars(module).update(vars(emulator.module()))
    for name, kernel in vars(emulator.module()).items():
        if isinstance(kernel, types.BuiltinFunctionType):
            setattr(module, name, functools.partial(checked, name, kernel))
    return module
