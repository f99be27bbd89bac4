"""The card as `torch.cuda` describes it, and a record of what is asked of it."""

import contextlib
import types
import warnings
from dataclasses import dataclass, field

import torch

from tests.stand_in.build import runtime

_PROPERTIES = types.SimpleNamespace(
    name="Stand-in", major=9, minor=0, total_memory=8 * 2**30, multi_processor_count=2, uuid="0"
)


@dataclass
class Record:
    """Names, in order. A pointops kernel's is there once for each grid that it runs."""

    launches: list[str] = field(default_factory=list)
    waits: list[str] = field(default_factory=list)


generator = torch.Generator()  # a card draws other numbers than the CPU does from the same seed
_records = []
_on_a_wait = "default"  # as set by torch.cuda.set_sync_debug_mode


@contextlib.contextmanager
def recording():
    _records.append(Record())
    try:
        yield _records[-1]
    finally:
        _records.pop()


@contextlib.contextmanager
def unrecorded():
    paused, _records[:] = list(_records), []
    try:
        yield
    finally:
        _records[:] = paused


@contextlib.contextmanager
def waits_refused():
    before = _on_a_wait
    _set_sync_debug_mode("error")
    try:
        yield
    finally:
        _set_sync_debug_mode(before)


def note_launch(name):
    for record in _records:
        record.launches.append(name)


def note_wait(name):
    for record in _records:
        record.waits.append(name)
    message = f"called a synchronizing CUDA operation: {name}"
    if _on_a_wait == "error":
        raise RuntimeError(message)
    if _on_a_wait == "warn":
        warnings.warn(message, stacklevel=2)


def _set_sync_debug_mode(mode):
    global _on_a_wait
    _on_a_wait = mode


def _set_device(device):
    torch.empty(0, device=device)  # fails for a device that does not exist
    return 0


def _new_storage(cls, *args, device=None, **kwargs):
    """Copying and loading make storages directly, which goes around the registered allocator."""
    if device is not None and torch.device(device).type == "cuda":
        return torch.empty(args, dtype=torch.uint8, device=device).untyped_storage()
    return torch._C.StorageBase.__new__(cls, *args, device=device, **kwargs)


def install():
    runtime()
    torch.UntypedStorage.__new__ = staticmethod(_new_storage)
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": _set_device,
        "get_device_properties": lambda device=None: _PROPERTIES,
        "current_stream": lambda device=None: types.SimpleNamespace(cuda_stream=0),
        "synchronize": lambda device=None: note_wait("synchronize"),
        "set_sync_debug_mode": _set_sync_debug_mode,
        "manual_seed_all": lambda seed: generator.manual_seed(seed ^ 1),
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
        "_lazy_init": lambda: None,
        "_exchange_device": lambda index: 0,
        "_maybe_exchange_device": lambda index: 0,
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, answer)
