"""A few seconds' comparison of one device's kernels with a trusted answer."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

import pointops
from pointops.examples import EXAMPLES, OpExample

WRONG_RESULT = "relative error"  # how that fault begins; any other is an exception's message
_Call = Callable[[Tensor], Any]
_POINTS_ON_THE_CPU, _POINTS_ON_A_GPU = 2400, 20_000  # a card uses its largest tiles only when full
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}


def self_test(device: torch.device) -> Iterator[tuple[str, str | None]]:
    """Each check's name and any fault. A GPU is held to the CPU, and the CPU to plain torch."""
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        points = _POINTS_ON_THE_CPU if on_cpu else _POINTS_ON_A_GPU
        surface = (torch.rand(points, 2) @ torch.randn(2, 3)).sin() + 0.01 * torch.randn(points, 3)
        rows, checks = 4 * surface, _checks()
    for name, (call, trusted_call, tolerance) in checks.items():
        try:
            found = [result.cpu() for result in tree_leaves(call(rows.to(device)))]
            with pointops.use_reference(on_cpu):
                expected = tree_leaves(trusted_call(rows))
            error = max(_relative_error(*pair) for pair in zip(found, expected, strict=True))
            yield name, None if error <= tolerance else f"{WRONG_RESULT} {error:.1e}"
        except RuntimeError as failure:
            yield name, str(failure).splitlines()[0]


def _relative_error(found: Tensor, expected: Tensor) -> float:
    if found.shape != expected.shape or not found.is_floating_point():
        return 0 if torch.equal(found, expected) else torch.inf
    found, expected = found.detach().double(), expected.detach().double()
    return float(((found - expected).norm() / expected.norm()).nan_to_num(torch.inf))


def _checks() -> dict[str, tuple[_Call, _Call, float]]:
    """For each name: the call to test, the call to trust, and their largest relative error."""
    checks: dict[str, tuple[_Call, _Call, float]] = {}
    for name, example in EXAMPLES.items():
        call = partial(_with_gradient, example) if example.has_backward_kernel else example.call
        checks[name] = call, call, example.tolerance
    infer = partial(_infer, pointops.nn.PointNet(3, 3).eval())
    for dtype, tolerance in _TOLERANCES.items():
        name = f"PointNet, {str(dtype).removeprefix('torch.')}"
        checks[name] = partial(infer, dtype), partial(infer, torch.float32), tolerance
    train = partial(_train, pointops.nn.SharedMLPMax([3, 64, 128]))
    return checks | {"training": (train, train, 1e-2)}


def _with_gradient(example: OpExample, rows: Tensor) -> list[Tensor]:
    rows = rows.detach().requires_grad_()
    result = example.call(rows)
    return [result, *torch.autograd.grad(result.square().sum(), rows)]


@torch.no_grad()
def _infer(network: pointops.nn.PointNet, dtype: torch.dtype, rows: Tensor) -> Tensor:
    is_half = dtype != torch.float32
    with torch.autocast(rows.device.type, dtype if is_half else None, enabled=is_half):
        return network.frozen().to(rows.device)(rows)


def _train(stack: pointops.nn.SharedMLPMax, rows: Tensor) -> list[Tensor]:
    module = copy.deepcopy(stack).to(rows.device)
    pooled = module(rows.view(4, -1, 3))
    weights = [parameter for parameter in module.parameters() if parameter.dim() == 2]
    return [pooled, *torch.autograd.grad(pooled.square().sum(), weights)]
