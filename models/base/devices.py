"""Where the models run, and in which precision."""

import contextlib
import os
import threading
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from pointops import InputError, backend

Device = torch.device | str | None
_convolution_setting = threading.RLock()


def resolve_device(device: Device) -> torch.device:
    """By default a GPU, if one is usable."""
    if device is None:
        return backend.default_device()
    try:
        device = torch.device(device)
    except RuntimeError:
        raise InputError(f'device must be like "cpu", "cuda" or "cuda:1", got {device!r}') from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise InputError(f"pointops has no kernels for {device}; use cpu or cuda")
    if not torch.cuda.is_available() or (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"torch sees no {device} device")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )


def take_own_gpu() -> None:
    """Under torchrun. It must come before any probe, which would leave a context on GPU 0."""
    if "LOCAL_RANK" in os.environ and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())


def may_hold(condition: Tensor) -> bool:
    """False if it is known to hold nowhere, to skip idle work. A GPU is not waited for."""
    return not condition.is_cpu or bool(condition.any())


def fastest_precision(data: Tensor) -> torch.autocast:
    """On CUDA, float16 keeps "point-net" and the shaders within 1/255; bfloat16 does not."""
    half = not (backend.runs_cpu_kernels(data) or backend.using_reference())
    return torch.autocast(data.device.type, torch.float16, enabled=half)


@contextlib.contextmanager
def full_precision(data: Tensor) -> Iterator[None]:
    """For networks that end in an exponential: ten bits of fraction miss 1/255 where it is large.

    On CUDA, convolutions have only those ten by default, through a setting of the whole process.
    """
    with contextlib.ExitStack() as restore:
        restore.enter_context(torch.autocast(data.device.type, enabled=False))
        if data.is_cuda:
            restore.enter_context(_convolution_setting)
            settings = torch.backends.cudnn.conv  # type: ignore[attr-defined]
            restore.callback(setattr, settings, "fp32_precision", settings.fp32_precision)
            settings.fp32_precision = "ieee"
        yield


def attention_for_any_shape(data: Tensor) -> contextlib.AbstractContextManager:
    """Recent GPUs prefer cuDNN's attention, which plans anew for each shape that it meets."""
    if not data.is_cuda:
        return contextlib.nullcontext()
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )
