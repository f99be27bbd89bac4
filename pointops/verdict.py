"""Whether a GPU passes the self-test, which runs once for each build and kind of card."""

import contextlib
import functools
import hashlib
import json
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from pointops import __version__, backend
from pointops.io import write_atomically
from pointops.self_test import WRONG_RESULT, self_test

_DRIVER = Path("/proc/driver/nvidia/version")
_one_at_a_time = threading.Lock()  # the test changes settings of the whole process


class _Inconclusive(Exception):
    """The test was cut short by something that may pass, such as a lack of memory."""


def fault_of(index: int) -> str | None:
    """What speaks against this GPU, if anything."""
    try:
        with _one_at_a_time:
            return _verdict(torch.device("cuda", index))
    except _Inconclusive as cause:
        return f"its self-test could not finish ({cause})"


@functools.cache
def _verdict(device: torch.device) -> str | None:
    path = _path_for(device)
    try:
        fault = json.loads(path.read_text())["fault"]
    except (OSError, ValueError, LookupError, TypeError):
        # A new thread has none of the caller's autocast, gradient mode, stream or `use_reference`.
        with ThreadPoolExecutor(1) as thread, _default_settings():
            fault = thread.submit(_first_fault, device).result()
        with contextlib.suppress(OSError):  # then the next process tests again
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps({"fault": fault}).encode())
    return fault and f"it failed the self-test ({fault}); delete {path} to test it again"


def _path_for(device: torch.device) -> Path:
    card = torch.cuda.get_device_properties(device)
    with open(str(backend.kernels_for(device).__file__), "rb") as module:
        build = hashlib.file_digest(module, "sha256").hexdigest()  # of sources, compiler and flags
    driver = _DRIVER.read_text() if os.access(_DRIVER, os.R_OK) else ""
    key = [__version__, build, torch.__version__, card.name, card.major, card.minor, driver]
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "pointops", f"self-test-{name}.json")


def _first_fault(device: torch.device) -> str | None:
    if earlier_error := _lasting_error(device):
        raise _Inconclusive(earlier_error)
    with torch.cuda.device(device):
        for name, fault in self_test(device):
            if fault is None:
                continue
            if fault.startswith(WRONG_RESULT):
                return f"{name}: {fault}"
            if _lasting_error(device):
                return f"{name}: {fault}, after which the process that ran it cannot use CUDA"
            raise _Inconclusive(f"{name}: {fault}")
    return None


def _lasting_error(device: torch.device) -> str | None:
    """After a kernel's illegal access or trap, every CUDA call of the process fails."""
    try:
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        return str(error).splitlines()[0]
    return None


@contextlib.contextmanager
def _default_settings() -> Iterator[None]:
    """Sets aside those of the process that would fail a sound card."""
    with contextlib.ExitStack() as restore:
        restore.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.are_deterministic_algorithms_enabled():
            warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
            restore.callback(torch.use_deterministic_algorithms, True, warn_only=warn_only)
            torch.use_deterministic_algorithms(False)
        for library in (torch.backends.cuda, torch.backends.mkldnn):
            matmul = library.matmul
            if matmul.fp32_precision not in ("none", "ieee"):
                restore.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
                matmul.fp32_precision = "ieee"
        yield
