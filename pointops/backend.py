"""Finds the compiled kernels and chooses which of them run."""

import contextlib
import functools
import importlib
import importlib.util
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

import torch

from pointops.errors import InputError
from pointops.source_hash import source_hash

CPU_TARGETS = ("avx512", "avx2", "baseline")  # widest first
_REINSTALL = "run `pip install --force-reinstall --no-deps .` in the pointops source folder"
_CHECKOUT = Path(__file__).parents[1]  # or, once installed, the folder of all packages


class _Choices(threading.local):
    def __init__(self) -> None:
        self.reference = False


_choices = _Choices()


@contextlib.contextmanager
def use_reference(enabled: bool = True) -> Iterator[None]:
    """Runs this thread's ops and layers in plain torch, on any device."""
    previous, _choices.reference = _choices.reference, enabled
    try:
        yield
    finally:
        _choices.reference = previous


def using_reference() -> bool:
    return _choices.reference


def built_cpu_targets() -> list[str]:
    return [name for name in CPU_TARGETS if importlib.util.find_spec(f"_pointops_cpu_{name}")]


def usable_cpu_targets() -> list[str]:
    """The built targets that this processor can run, widest first."""
    widest = torch.backends.cpu.get_cpu_capability().lower()
    supported = CPU_TARGETS[CPU_TARGETS.index(widest) if widest in CPU_TARGETS else -1 :]
    return [name for name in built_cpu_targets() if name in supported]


def cpu_target() -> str:
    """The CPU target in use: $POINTOPS_CPU, or else the widest usable one."""
    return _resolve_cpu_target(os.environ.get("POINTOPS_CPU", ""))


@functools.cache
def _resolve_cpu_target(requested: str) -> str:
    usable = usable_cpu_targets()
    if not usable:
        raise RuntimeError(f"pointops' kernels are not built; {_REINSTALL}")
    if requested and requested not in usable:
        raise InputError(f"POINTOPS_CPU is {requested!r}; this machine can run {', '.join(usable)}")
    return requested or usable[0]


def _expected_hash() -> str:
    """A wheel has no sources, but a module left from an earlier build differs from the others."""
    if (_CHECKOUT / "setup.py").exists() and (_CHECKOUT / "csrc/kernel.h").exists():
        return source_hash(_CHECKOUT / "csrc")
    return importlib.import_module("_pointops_cpu_baseline").SOURCE_HASH


@functools.cache
def _load(name: str) -> ModuleType:
    module = importlib.import_module(name)
    if getattr(module, "SOURCE_HASH", None) != _expected_hash():
        raise RuntimeError(f"{module.__file__} was built from other sources; {_REINSTALL}")
    return module


def cuda_is_built() -> bool:
    return importlib.util.find_spec("_pointops_cuda") is not None


def why_not_cuda() -> str | None:
    """What keeps the kernels from running on the current GPU, if anything."""
    if not torch.cuda.is_available():
        return "torch sees no GPU"
    return _probe(torch.cuda.current_device())


@functools.cache
def _probe(device: int) -> str | None:
    try:
        module = kernels_for(torch.device("cuda"))
        module.check_device(module.Context(0, device, 0, None))
    except RuntimeError as error:
        return str(error)
    return None


def why_not_cuda_by_default() -> str | None:
    """As `why_not_cuda`, but the current GPU must also have passed the self-test."""
    from pointops import verdict  # it needs the ops, which need this module

    return why_not_cuda() or verdict.fault_of(torch.cuda.current_device())


def default_device() -> torch.device:
    """The current GPU if the kernels run on it and are right there, and otherwise the CPU."""
    if (reason := why_not_cuda_by_default()) is None:
        return torch.device("cuda", torch.cuda.current_device())
    if torch.cuda.is_available():
        warnings.warn(f"using the CPU although there is a GPU: {reason}", stacklevel=2)
    return torch.device("cpu")


def note_atomic_sums(tensor: torch.Tensor) -> None:
    """Does what torch's own ops do when they are asked to be deterministic and cannot."""
    if tensor.is_cuda and torch.are_deterministic_algorithms_enabled():
        message = "pointops' CUDA training kernels are not deterministic; see use_reference()"
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=2)


def kernels_for(device: torch.device) -> ModuleType:
    if device.type == "cpu":
        return _load(f"_pointops_cpu_{cpu_target()}")
    if device.type != "cuda":
        raise RuntimeError(
            f"pointops has no kernels for {device.type} tensors; "
            "move them to the CPU or wrap the call in `with pointops.use_reference():`"
        )
    try:
        return _load("_pointops_cuda")
    except ModuleNotFoundError:
        raise RuntimeError(
            "pointops was built without CUDA kernels; "
            f"put nvcc on PATH or set CUDA_HOME, then {_REINSTALL}"
        ) from None


def runs_cpu_kernels(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu


@functools.cache
def _thread_releaser() -> Callable[[], None]:
    """The CPU modules share one OpenMP pool, so any of them can end it."""
    if "baseline" not in built_cpu_targets():
        return lambda: None
    return importlib.import_module("_pointops_cpu_baseline").release_threads


# OpenMP's threads do not survive a fork, and a child would wait for them for ever.
os.register_at_fork(before=lambda: _thread_releaser()())


def launch(kernel: str, first: torch.Tensor, *arguments: object) -> None:
    """Calls what a kernel file has bound, on its first tensor's device and current stream."""
    module = kernels_for(first.device)
    scratch = []  # the allocator frees in stream order, so it need only outlive the launches

    def allocate(size: int) -> int:
        scratch.append(first.new_empty(size, dtype=torch.uint8))
        return scratch[-1].data_ptr()

    function = getattr(module, kernel)
    if first.is_cpu:
        function(module.Context(torch.get_num_threads(), 0, 0, allocate), first, *arguments)
        return
    with torch.cuda.device(first.device):
        stream = torch.cuda.current_stream().cuda_stream
        function(module.Context(0, first.get_device(), stream, allocate), first, *arguments)
