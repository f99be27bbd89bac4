"""From checkpoint format 1, which stored no configuration, to format 2.

These numbers are those of that format's networks. They stay when the networks' defaults change.
"""

from typing import Any

from torch import Tensor

_LOCAL = {
    "cell_size": 0.04,
    "widths": [32, 64, 96, 128],
    "encoder_blocks": [1, 2, 2, 2],
    "decoder_blocks": [1, 2, 2],
    "features": 20,
    "placements": 4,
}
_QUOTIENT_ALONE = (3 * 3 * 3,)  # the inputs of LPSNet's first convolution, without the pyramid


def migrated(description: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    first_layers = [tensors.get(f"shading.levels.{level}.0.linear.weight") for level in range(5)]
    inputs = [weight.shape[-1:] for weight in first_layers if weight is not None]
    configurations = {
        "point-net": {"shader": any(name.startswith("shader.") for name in tensors)},
        "point-net-local": _LOCAL,
        "tlpnet": {"levels": len(inputs), "pyramid": _QUOTIENT_ALONE not in inputs},
    }
    configuration = configurations.get(description["architecture"])
    if isinstance(preparation := description.get("preparation"), dict):
        preparation.pop("depth_range", None)  # the limit of a clamp that no longer exists
        if description["architecture"] != "tlpnet":
            preparation["slope_step"] = 0.0
    return description | {"format_version": 2, "configuration": configuration}
