"""The key names of the PoInt-Net authors' checkpoints."""

from torch import Tensor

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
