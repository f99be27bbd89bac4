import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only

import pointops
from pointops.backend import CPU_TARGETS, usable_cpu_targets


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="use small inputs, for sanitizers")


@dataclass
class Backend:
    """Calls a function with its tensors on the back end's device, and brings the results back."""

    name: str
    device: str
    small: bool

    def __call__(self, function, *args, **kwargs):
        if isinstance(function, torch.nn.Module):
            function.to(self.device)
        args, kwargs = tree_map_only(torch.Tensor, lambda x: x.to(self.device), (args, kwargs))
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, function(*args, **kwargs))

    def size(self, full, small):
        return small if self.small else full


@contextlib.contextmanager
def _selected(request, monkeypatch):
    name = request.param
    if name in CPU_TARGETS:
        if name not in usable_cpu_targets():
            pytest.skip(f"this processor has no {name}")
        monkeypatch.setenv("POINTOPS_CPU", name)
    # In this mode torch fills new tensors with NaN, so an element that no kernel writes shows.
    torch.use_deterministic_algorithms(True, warn_only=True)
    with pointops.use_reference(name == "reference"):
        yield Backend(name, "cpu", name == "reference" or request.config.getoption("--small"))
    torch.use_deterministic_algorithms(False)


KERNELS = [*CPU_TARGETS]


@pytest.fixture(params=KERNELS)
def kernels(request, monkeypatch):
    """Each set of compiled kernels."""
    with _selected(request, monkeypatch) as backend:
        yield backend


@pytest.fixture(params=[*KERNELS, "reference"])
def run(request, monkeypatch):
    """Each set of compiled kernels, and the plain-torch reference."""
    with _selected(request, monkeypatch) as backend:
        yield backend


@pytest.fixture(params=[torch.float32, torch.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("POINTOPS_DATA"):
        pytest.skip("POINTOPS_DATA is not set")
    return Path(os.environ["POINTOPS_DATA"])
