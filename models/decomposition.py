"""Splits an RGB-D frame into albedo and shading."""

import functools
import os
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import backend
from pointops.models.checkpoint import SHIPPED, Model, load
from pointops.models.frame import Frame, as_frame
from pointops.models.preparation import prepare_frame


class Decomposition(NamedTuple):
    """(H, W, 3) linear images, zero outside the mask, and (H, W) `valid` where depth was measured.

    albedo x shading is on the scale of the linear input. `normals` and `light` are unit vectors in
    the camera's frame (x right, y down, z forward); `light` points toward the light.
    """

    albedo: Tensor
    shading: Tensor
    normals: Tensor
    light: Tensor
    valid: Tensor


def decompose(
    rgb: Any,
    depth: Any = None,
    intrinsics: Any = None,
    *,
    color_space: str | None = None,
    mask: Any = None,
    model: str | os.PathLike[str] | Model = "default",
    device: torch.device | str | None = None,
) -> Decomposition:
    """Decomposes (H, W, 3) `rgb` with (H, W) `depth` in any unit. Arrays and tensors both work.

    8-bit colour is sRGB; other types need `color_space`, "srgb" or "linear". Without `intrinsics`,
    the focal length is half the longer side. `model` is a name, a path or a module in eval mode.
    `device` defaults to that of a module, or to a GPU if one is usable; the results are on it.
    """
    if isinstance(model, Model):
        network = model
        if any(part.training for part in network.modules()):
            raise ValueError("the model is in training mode; call .eval() first")
        device = device or next(network.parameters()).device
    else:
        on_gpu = isinstance(rgb, Tensor) and rgb.is_cuda
        device = _resolve_device(device or (rgb.device if on_gpu else None))
        network = _shipped(SHIPPED[model], device) if model in SHIPPED else load(model).to(device)
    return decompose_frame(as_frame(rgb, depth, intrinsics, color_space, mask, device), network)


def _resolve_device(device: torch.device | str | None) -> torch.device:
    if device is None:
        return backend.default_device()
    try:
        device = torch.device(device)
    except RuntimeError:
        raise ValueError(f'device must be like "cpu", "cuda" or "cuda:1", got {device!r}') from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise ValueError(f"pointops has no kernels for {device}; use cpu or cuda")
    if not torch.cuda.is_available() or (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"torch sees no {device} device")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )


@functools.cache
def _shipped(path: os.PathLike[str], device: torch.device) -> Model:
    return load(path).frozen().to(device)


@torch.no_grad()
def decompose_frame(frame: Frame, network: Model) -> Decomposition:
    if network.preparation is None:
        raise ValueError(
            "weights in the authors' layout expect inputs that pointops does not make (normals as "
            "0-255 picture values, rescaled inverse depth as z); call the module on such inputs, "
            "or use a pointops checkpoint"
        )
    prepared = prepare_frame(frame, network.preparation)
    dtype = next(network.parameters()).dtype
    # float16 is the fastest precision that keeps the shipped weights within 1/255; bfloat16 is not.
    half = not (backend.runs_cpu_kernels(prepared.points) or backend.using_reference())
    with torch.autocast(prepared.points.device.type, torch.float16, enabled=half):
        albedo, shading, light = network(prepared.points.to(dtype), prepared.normals.to(dtype))
    shading = shading.clamp_(min=0)
    rows = prepared.sample
    product = (albedo[rows] * shading[rows]).sum().clamp(min=1e-12)
    shading *= prepared.points[rows, 3:].sum() / (product * prepared.gain)
    images = (albedo, shading, prepared.normals, light)
    albedo, shading, normals, light = (image.unflatten(0, prepared.valid.shape) for image in images)
    return Decomposition(albedo, shading, normals, light, prepared.valid)
