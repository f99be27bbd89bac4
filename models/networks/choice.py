"""From a `model` and a `device` argument to a module that is ready to run."""

import functools
import os
from typing import TypeVar

import torch
from torch import Tensor

from pointops import InputError, backend
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.checkpoint import SHIPPED, Model, PointModel, load
from pointops.models.networks.tlpnet import TLPNet

ModelChoice = str | os.PathLike[str] | Model
Device = torch.device | str | None
_Choice = TypeVar("_Choice", bound=ModelChoice)


def choose_network(model: ModelChoice, device: Device, data: object) -> tuple[Model, torch.device]:
    """Without a `device`: that of a module, else that of `data` on a GPU, else a usable GPU."""
    if isinstance(model, Model):
        if any(part.training for part in model.modules()):
            raise InputError("the model is in training mode; call .eval() first")
        return model, torch.device(device or next(model.parameters()).device)
    if device is None and isinstance(data, Tensor) and data.is_cuda:
        device = data.device
    device = resolve_device(device)
    return _shipped(SHIPPED[model], device) if model in SHIPPED else load(model).to(device), device


def model_for(model: _Choice, has_depth: bool) -> _Choice | str:
    """Without depth, the default is TLPNet."""
    return "tlpnet" if model == "default" and not has_depth else model


def point_model(network: Model) -> PointModel:
    if isinstance(network, TLPNet):
        raise InputError("TLPNet only splits images; for points or relighting, use another model")
    return network


def preparation_of(network: PointModel) -> Preparation:
    if network.preparation is None:
        raise InputError(
            "weights in the authors' layout expect inputs that pointops does not make (normals as "
            "0-255 picture values, rescaled inverse depth as z); call the module on such inputs, "
            "or use a pointops checkpoint"
        )
    return network.preparation


def fastest_precision(data: Tensor) -> torch.autocast:
    """On CUDA, float16 keeps the shipped weights within 1/255; bfloat16 does not."""
    half = not (backend.runs_cpu_kernels(data) or backend.using_reference())
    return torch.autocast(data.device.type, torch.float16, enabled=half)


def resolve_device(device: torch.device | str | None) -> torch.device:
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


@functools.cache
def _shipped(path: os.PathLike[str], device: torch.device) -> Model:
    return load(path).frozen().to(device)
