"""Saving and loading models. docs/models.md describes the format."""

import dataclasses
import json
import os
import warnings
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from pointops import InputError, io
from pointops.models.networks import format_1
from pointops.models.networks.base import Network
from pointops.models.networks.point_net import authors_layout
from pointops.models.networks.registry import NETWORKS, SHIPPED

FORMAT_VERSION = 2


def save(model: Network, path: str | os.PathLike[str], dtype: torch.dtype = torch.float32) -> None:
    """Writes a safetensors checkpoint, with its floating-point tensors as `dtype`."""
    io.write_atomically(path, encode(model, dtype))


def encode(model: Network, dtype: torch.dtype = torch.float32) -> bytes:
    tensors = {
        name: (tensor.to(dtype) if tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in model.state_dict().items()
    }
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": model.name,
        "configuration": dataclasses.asdict(model.configuration),
        "preparation": model.preparation and dataclasses.asdict(model.preparation),
    }
    if tensors.keys() != _empty_network(description).state_dict().keys():
        raise InputError("a frozen or altered model cannot be saved; save the one it was made from")
    if fault := _bad_values(tensors):
        raise InputError(f"cannot save as {dtype}: {fault}")
    return safetensors.torch.save(tensors, {"pointops": json.dumps(description)})


def load(name_or_path: str | os.PathLike[str] = "default") -> Network:
    """A float32 model in eval mode: a shipped one, a checkpoint, or the authors' .pth."""
    path = SHIPPED.get(name_or_path, Path(name_or_path))
    if not path.is_file():
        names = ", ".join(map(str, SHIPPED))
        raise FileNotFoundError(f"{path}: no such file, and not a shipped model ({names})")
    with io.reading(path):
        if path.suffix.lower() in (".pth", ".pt"):
            description, tensors = authors_layout.converted(read_pickled(path))
        else:
            description, tensors = _read_safetensors(path)
        return _filled(_empty_network(description), tensors).eval()


def read_pickled(path: Path) -> Any:
    """What torch.save wrote, if that is only tensors and plain values."""
    with io.declined_as("damaged, or holds more than tensors"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of odd protocols, in files that then fail
        return torch.load(path, map_location="cpu", weights_only=True)


def _read_safetensors(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with (
        io.declined_as("damaged, or not a pointops checkpoint"),
        safetensors.safe_open(path, "pt") as file,
    ):
        description = json.loads(file.metadata()["pointops"])
        name, version = description["architecture"], description["format_version"]
        is_known = name in NETWORKS and version in range(1, FORMAT_VERSION + 1)
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if not is_known:
        raise InputError(f"{name!r:.40} in format {version!r:.9} needs a newer pointops")
    return format_1.migrated(description, tensors) if version == 1 else description, tensors


def _empty_network(description: dict[str, Any]) -> Network:
    kind = NETWORKS[description["architecture"]]
    configuration = kind.configuration_type.from_json(description.get("configuration"))
    with torch.device("meta"):
        model = kind(**dataclasses.asdict(configuration))
    stored = description.get("preparation", "missing")
    is_unknown = stored is None and kind.needs_depth  # as for the authors' weights
    model.preparation = None if is_unknown else kind.preparation_type.from_json(stored)
    return model


def _filled(model: Network, tensors: dict[str, Tensor]) -> Network:
    expected = model.state_dict()
    counters = [name for name in expected if name.endswith("num_batches_tracked")]
    tensors = dict.fromkeys(counters, torch.tensor(0)) | tensors  # older torch did not store them
    for name in sorted(expected.keys() | tensors.keys()):
        found, wanted = tensors.get(name), expected.get(name)
        if found is None or wanted is None or found.shape != wanted.shape:
            raise InputError(f"not a {model.name} ({name!r:.80} is missing, extra or misshapen)")
        if wanted.is_floating_point() and not found.is_floating_point():
            raise InputError(f"{name} holds {found.dtype}, not floating-point numbers")
    tensors = {name: tensor.to(expected[name].dtype, copy=True) for name, tensor in tensors.items()}
    if fault := _bad_values(tensors):
        raise InputError(fault)
    model.load_state_dict(tensors, assign=True)
    return model


def _bad_values(tensors: dict[str, Tensor]) -> str | None:
    for name, tensor in tensors.items():
        if not tensor.sum(dtype=torch.float32).isfinite():
            return f"{name} holds NaN or infinity"
        if name.endswith("running_var") and tensor.min() < 0:
            return f"{name} holds a negative variance"
    return None
