"""Saving and loading models. docs/models.md describes the format."""

import dataclasses
import json
import os
import pickle
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pointops import InputError
from pointops.io import write_atomically
from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.networks.point_net.authors_layout import from_authors_layout
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.networks.tlpnet import MOST_LEVELS, ImagePreparation, TLPNet

FORMAT_VERSION = 1
PointModel = PoIntNet | PoIntNetLocal
Model = PointModel | TLPNet
ARCHITECTURES: dict[str, type[Model]] = {
    "point-net": PoIntNet,
    "point-net-local": PoIntNetLocal,
    "tlpnet": TLPNet,
}
_WEIGHTS = Path(__file__).parents[1] / "weights"
SHIPPED: dict[object, Path] = {
    "default": _WEIGHTS / "point-net-local.safetensors",
    "point-net-local": _WEIGHTS / "point-net-local.safetensors",
    "point-net": _WEIGHTS / "point-net.safetensors",
    "tlpnet": _WEIGHTS / "tlpnet.safetensors",
}


def architecture_of(model: Model) -> str:
    return next(name for name, kind in ARCHITECTURES.items() if isinstance(model, kind))


def save(model: Model, path: str | os.PathLike[str], dtype: torch.dtype = torch.float32) -> None:
    """Writes a safetensors checkpoint, with its floating-point tensors as `dtype`."""
    tensors = {
        name: (tensor.to(dtype) if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    if tensors.keys() != _empty_model(architecture_of(model), tensors).state_dict().keys():
        raise InputError("a frozen snapshot cannot be saved; save the model that it was made from")
    _require_finite(tensors, f"cannot save as {dtype}")
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": architecture_of(model),
        "preparation": model.preparation and dataclasses.asdict(model.preparation),
    }
    write_atomically(path, safetensors.torch.save(tensors, {"pointops": json.dumps(description)}))


def load(name_or_path: str | os.PathLike[str] = "default") -> Model:
    """A float32 model in eval mode: a shipped one, a checkpoint, or the authors' .pth."""
    path = SHIPPED.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        names = ", ".join(map(str, SHIPPED))
        raise FileNotFoundError(f"{path}: no such file, and not a shipped model ({names})")
    if path.suffix.lower() in (".pth", ".pt"):
        architecture, preparation = "point-net", None
        tensors = from_authors_layout(_read_pickled(path))
    else:
        architecture, preparation, tensors = _read_safetensors(path)
    model = _empty_model(architecture, tensors)
    expected = model.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        if name.endswith("num_batches_tracked"):  # older torch versions did not store it
            tensors.setdefault(name, torch.tensor(0))
        if (
            name not in tensors
            or name not in expected
            or tensors[name].shape != expected[name].shape
        ):
            raise InputError(
                f"{path}: not a {architecture} ({name} is missing, extra or misshapen)"
            )
    tensors = {name: tensor.to(expected[name].dtype, copy=True) for name, tensor in tensors.items()}
    _require_finite(tensors, str(path))
    model.load_state_dict(tensors, assign=True)
    model.preparation = preparation
    return model.eval()


def _empty_model(architecture: str, tensors: dict[str, Tensor]) -> Model:
    with torch.device("meta"):
        if architecture == "point-net":
            return PoIntNet(shader=any(name.startswith("shader.") for name in tensors))
        if architecture == "tlpnet":
            names = (f"shading.levels.{level}.0.linear.weight" for level in range(MOST_LEVELS))
            widths = [tensors[name].shape[-1:] for name in names if name in tensors]
            return TLPNet(levels=len(widths) or 1, pyramid=(3 * 3 * 3,) not in widths)
        return ARCHITECTURES[architecture]()


def _require_finite(tensors: dict[str, Tensor], context: str) -> None:
    for name, tensor in tensors.items():
        if not tensor.sum(dtype=torch.float32).isfinite():
            raise InputError(f"{context}: {name} holds NaN or infinity")


def _read_safetensors(path: Path) -> tuple[str, Any, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["pointops"])
            kind = description["architecture"], description["format_version"]
            if kind[0] not in ARCHITECTURES or kind[1] > FORMAT_VERSION:
                raise InputError(f"{path}: {kind[0]!r} in format {kind[1]} needs a newer pointops")
            settings = description["preparation"]
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if kind[0] == "tlpnet":
                return kind[0], ImagePreparation(**settings), tensors
            return kind[0], None if settings is None else Preparation(**settings), tensors
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not a pointops checkpoint") from error


def _read_pickled(path: Path) -> dict[str, Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
        raise InputError(f"{path}: damaged, or holds more than tensors") from error
    if not isinstance(state, dict) or not all(
        isinstance(value, Tensor) for value in state.values()
    ):
        raise InputError(f"{path}: not a state dict")
    return state
