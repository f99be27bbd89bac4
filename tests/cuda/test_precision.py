"""The tensor-core paths, against float64 sums of operands rounded in the same places."""

import contextlib

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pointops.nn import SharedMLP, SharedMLPMax
from tests.examples import assert_identical, offsets_of
from tests.nn.test_shared_mlp import in_float64, surface, torch_stack
from tests.stand_in.rounding import to_tf32

ROUNDING = {"tf32": 2**-11, "float16": 2**-11, "bfloat16": 2**-8}


@contextlib.contextmanager
def operands(name, device):
    torch.set_float32_matmul_precision("high" if name == "tf32" else "highest")
    try:
        with torch.autocast(
            device, getattr(torch, name, torch.float16), enabled=name.endswith("16")
        ):
            yield
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.fixture
def tensor_cores(cuda):
    if cuda.name == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no usable tensor cores")
    return cuda


def rounded(values, name):
    if name == "tf32":
        return to_tf32(values.float()).double()
    return values.to(getattr(torch, name)).double()


def with_rounded_operands(module, rows, name):
    for index, (weight, bias) in enumerate(module.cpu().fold()):
        rows, weight = rows.relu() if index else rows.double(), weight[0].double()
        if index or rows.shape[1] > 10:  # a narrow first layer is all but exact
            rows, weight = rounded(rows, name), rounded(weight, name)
        rows = rows @ weight.T + bias
    return rows


@pytest.mark.parametrize("name", ROUNDING)
@pytest.mark.parametrize("widths", [[37, 70], [6, 64, 512, 256, 128, 3], [10, 96, 33]], ids=str)
def test_operands_are_rounded_and_sums_are_not(tensor_cores, name, widths):
    stack, rows = (
        torch_stack(widths, nn.Identity),
        torch.randn(tensor_cores.size(40_000, 260), widths[0]),
    )
    module = SharedMLP.from_torch(stack)
    with operands(name, tensor_cores.device):
        found = tensor_cores(module, rows)
    error = (found - with_rounded_operands(module, rows, name)).abs().mean()
    assert error < 0.1 * (found - in_float64(stack, rows)).abs().mean()
    assert (found - in_float64(stack, rows)).abs().max() < 16 * ROUNDING[name] * found.abs().max()


@pytest.mark.parametrize("name", ROUNDING)
@pytest.mark.parametrize("kind", ["surface", "ulps", "tiny", "nan"])
def test_pruning_changes_no_bit(tensor_cores, name, kind):
    sizes = [tensor_cores.size(60_000, 4100), 50]
    rows = surface(sum(sizes), 6)
    stack = torch_stack([6, 32, 130] if kind == "surface" else [6, 130], nn.Identity)
    if kind == "ulps":
        rows = torch.randn(1, 6) * (1 + 2 * ROUNDING[name] * torch.randint(3, rows.shape))
    elif kind == "tiny":
        rows *= 1e-6
        stack = nn.Sequential(nn.Linear(6, 130, bias=False)).eval()
    elif kind == "nan":
        rows[1001, 2] = torch.nan
    with operands(name, tensor_cores.device):
        dense = tensor_cores(SharedMLP.from_torch(stack), rows)
        found = tensor_cores(SharedMLPMax.from_torch(stack), rows, offsets_of(sizes))
    assert_identical(found, torch.stack([part.amax(0) for part in dense.split(sizes)]))


def test_a_stack_too_wide_for_shared_memory_runs_in_float32(cuda):
    stack, rows = torch_stack([3, 4000, 5], nn.Identity), torch.randn(cuda.size(20_000, 170), 3)
    expected = in_float64(stack, rows).float()
    with operands("bfloat16", cuda.device):
        assert_close(cuda(SharedMLP.from_torch(stack), rows), expected, atol=5e-5, rtol=0)
        assert_close(
            cuda(SharedMLPMax.from_torch(stack), rows)[0], expected.amax(0), atol=5e-5, rtol=0
        )


@pytest.mark.emulated
@pytest.mark.parametrize("cuda", ["emulated"], indirect=True)
@pytest.mark.parametrize(("sm", "tolerance"), [("75", 2e-5), ("86", 1e-2)])
def test_smaller_cards(cuda, monkeypatch, sm, tolerance):
    monkeypatch.setenv("POINTOPS_EMULATED_SM", sm)
    stack, rows = torch_stack([6, 64, 512, 256, 128, 3], nn.Identity), torch.randn(200, 6)
    expected = in_float64(stack, rows).float()
    with operands("float16", "cpu"):
        assert_close(cuda(SharedMLP.from_torch(stack), rows), expected, atol=tolerance, rtol=0)
        assert_close(
            cuda(SharedMLPMax.from_torch(stack), rows)[0], expected.amax(0), atol=tolerance, rtol=0
        )
