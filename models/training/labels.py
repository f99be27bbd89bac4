"""An example's labels, checked and brought to the levels that the networks predict."""

import numpy as np
import torch
from torch import Tensor

from pointops import InputError
from pointops.models.base.statistics import brightness
from pointops.models.data.example import Example
from pointops.models.networks.base import SHADING_LEVEL

_BRIGHTEST = 1000.0  # fits the cache's float16


def albedo_and_shading(
    example: Example, mask: Tensor, sample: Tensor, level: float
) -> tuple[Tensor, Tensor]:
    """(H * W, 3) labels for an image whose brightness, at the `sample` rows, is `level`."""
    albedo = checked_rows(example.albedo, "albedo", mask)
    if example.shading is None:
        grey = checked_rows(example.image, "the image", mask).mean(1)
        shading = (grey / albedo.mean(1).clamp(min=1e-3 * albedo.mean()))[:, None].expand(-1, 3)
    else:
        shading = checked_rows(example.shading, "shading", mask)
    shading = shading * (SHADING_LEVEL / brightness(shading[sample]))
    albedo = albedo * (SHADING_LEVEL * level / brightness(albedo[sample] * shading[sample]))
    return albedo.clamp(0, _BRIGHTEST), shading.clamp(0, _BRIGHTEST)


def checked_rows(values: np.ndarray, name: str, mask: Tensor) -> Tensor:
    """(H, W, 3) values as rows, zero outside the mask."""
    label = torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)
    if label.shape != (*mask.shape, 3):
        raise InputError(f"{name} is {tuple(label.shape)} but the image is {(*mask.shape, 3)}")
    if not label[mask].isfinite().all():
        raise InputError(f"{name} holds NaN or infinity")
    return label.where(mask[..., None], 0).flatten(0, 1)
