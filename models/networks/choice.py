"""From a `model` and a `device` argument to a module that is ready to run."""

import copy
import functools
import os
from typing import TypeVar

import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.devices import Device, resolve_device
from pointops.models.networks.base import Network
from pointops.models.networks.checkpoint import load
from pointops.models.networks.registry import DEFAULT_WITHOUT_DEPTH, SHIPPED

ModelChoice = str | os.PathLike[str] | Network
_Choice = TypeVar("_Choice", bound=ModelChoice)


def choose_network(model: ModelChoice, device: Device, data: object = None) -> Network:
    """Without a `device`: that of a module, else that of `data` on a GPU, else a usable GPU.

    A module that lies elsewhere is copied, and stays where it is.
    """
    if isinstance(model, Network):
        if any(part.training for part in model.modules()):
            raise InputError("the model is in training mode; call .eval() first")
        if device is None or torch.device(device) == model.device:
            return model
        device = resolve_device(device)
        return model if device == model.device else copy.deepcopy(model).to(device)
    if device is None and isinstance(data, Tensor) and data.is_cuda:
        device = data.device
    device = resolve_device(device)
    return _shipped(SHIPPED[model], device) if model in SHIPPED else load(model).to(device)


def model_for(model: _Choice, has_depth: bool) -> _Choice | str:
    return DEFAULT_WITHOUT_DEPTH if model == "default" and not has_depth else model


@functools.cache
def _shipped(path: os.PathLike[str], device: torch.device) -> Network:
    return load(path).frozen().to(device)
