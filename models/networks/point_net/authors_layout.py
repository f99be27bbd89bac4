"""The key names of the PoInt-Net authors' checkpoints."""

from typing import Any

import torch
from torch import Tensor

from pointops import InputError

_SUB_NETS = {"albedoNet": "albedo", "shadingnet.pos_pred": "light", "shadingnet.shader": "shader"}
# For each of our stacks: the authors' (linear, norm) of each layer.
_STACKS = {
    "transform_encoder": [(f"feat.stn.conv{i}", f"feat.stn.bn{i}") for i in (1, 2, 3)],
    "transform_head": [(f"feat.stn.fc{i}", f"feat.stn.bn{i + 3}") for i in (1, 2, 3)],
    "point_feature": [("feat.conv1", "feat.bn1")],
    "encoder": [(f"feat.conv{i}", f"feat.bn{i}") for i in (2, 3)],
    "decoder": [(f"conv{i}", f"bn{i}") for i in (1, 2, 3, 4)],
}
OUR_MODULES = {
    f"{their_net}.{theirs}": f"{our_net}.{stack}.layers.{index}.{ours}"
    for their_net, our_net in _SUB_NETS.items()
    for stack, layers in _STACKS.items()
    for index, pair in enumerate(layers)
    for theirs, ours in zip(pair, ("linear", "norm"), strict=True)
}


def from_authors_layout(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Renames the keys that it knows. A DataParallel prefix is dropped."""
    renamed = {}
    for key, tensor in state.items():
        module, _, name = str(key).removeprefix("module.").rpartition(".")
        renamed[f"{OUR_MODULES.get(module, module)}.{name}"] = (
            tensor.flatten(1) if tensor.dim() == 3 else tensor
        )
    return renamed


def converted(state: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The description and tensors of a checkpoint that computes the same function."""
    if not isinstance(state, dict) or not all(map(_is_plain_tensor, state.values())):
        raise InputError("not a state dict")
    tensors = from_authors_layout(state)
    configuration = {"shader": any(name.startswith("shader.") for name in tensors)}
    return {
        "architecture": "point-net",
        "configuration": configuration,
        "preparation": None,
    }, tensors


def _is_plain_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and value.is_cpu
