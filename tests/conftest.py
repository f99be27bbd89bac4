import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only

import pointops
from pointops.backend import CPU_TARGETS, usable_cpu_targets
from tests import stand_in
from tests.emulator import build as emulator


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="use small inputs, for sanitizers")
    parser.addoption("--full-frames", action="store_true", help="never reduce the sensor frames")
    parser.addoption("--skip-uninstalled", action="store_true", help="skip what lacks a package")
    parser.addoption("--stand-in", action="store_true", help="run `gpu` tests without a card")


def pytest_configure(config):
    # A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "needs_a_card(what): skipped on the stand-in device")
    config.addinivalue_line("markers", "stand_in: runs only on the stand-in device")
    if config.getoption("--stand-in"):
        stand_in.install()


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


def _wants_small_inputs(config):
    return config.getoption("--small") or config.getoption("--stand-in")


@pytest.fixture
def size(request):
    """`Backend.size`, for tests that take no back end."""
    return lambda full, small: small if _wants_small_inputs(request.config) else full


@contextlib.contextmanager
def _selected(request, monkeypatch):
    name = request.param
    if name in CPU_TARGETS:
        if name not in usable_cpu_targets():
            pytest.skip(f"this processor has no {name}")
        monkeypatch.setenv("POINTOPS_CPU", name)
    elif name == "emulated":
        if "avx2" not in usable_cpu_targets():
            pytest.skip("the emulator needs x86-64 with AVX2")
        emulated = emulator.module()
        monkeypatch.setattr(pointops.backend, "kernels_for", lambda device: emulated)
        monkeypatch.setattr(pointops.backend, "runs_cpu_kernels", lambda tensor: False)
    small = name in ("reference", "emulated") or _wants_small_inputs(request.config)
    # In this mode torch fills new tensors with NaN, so an element that no kernel writes shows.
    torch.use_deterministic_algorithms(True, warn_only=True)
    with pointops.use_reference(name == "reference"):
        yield Backend(name, "cuda" if name == "cuda" else "cpu", small)
    torch.use_deterministic_algorithms(False)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")
    on_stand_in = item.config.getoption("--stand-in")
    if on_stand_in and (marker := item.get_closest_marker("needs_a_card")):
        pytest.skip(f"the stand-in device has no {marker.args[0]}")
    if not on_stand_in and item.get_closest_marker("stand_in"):
        pytest.skip("only for the stand-in device")


def _skip_if_uninstalled(config, error):
    """Only on request, since elsewhere a missing package is a fault in the declared ones."""
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    is_ours = package in ("bench", "setup", "tests") or "pointops" in package
    if config.getoption("--skip-uninstalled") and package and not is_ours:
        pytest.skip(f"{package} is not installed", allow_module_level=True)


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            _skip_if_uninstalled(self.config, error.__cause__)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ModuleNotFoundError as error:
        _skip_if_uninstalled(item.config, error)
        raise


CUDA = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("cuda", marks=pytest.mark.gpu),
]
CPU = [pytest.param(name, marks=pytest.mark.cpu_kernels) for name in CPU_TARGETS]
KERNELS = [*CPU, *CUDA]


@pytest.fixture(params=CPU)
def cpu(request, monkeypatch):
    """The kernels of each CPU target."""
    with _selected(request, monkeypatch) as backend:
        yield backend


@pytest.fixture(params=CUDA)
def cuda(request, monkeypatch):
    """The CUDA kernels, emulated and on a GPU."""
    with _selected(request, monkeypatch) as backend:
        yield backend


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


@pytest.fixture(autouse=True)
def _on_the_cpu_unless_asked(request, monkeypatch):
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(pointops.backend, "default_device", lambda: torch.device("cpu"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("POINTOPS_DATA"):
        pytest.skip("POINTOPS_DATA is not set")
    return Path(os.environ["POINTOPS_DATA"])
