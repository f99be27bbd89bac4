"""From a labelled frame to what is cached, and from that to samples."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.resizing import bounding_box
from pointops.models.data.example import Example
from pointops.models.inputs.exposure import Exposure
from pointops.models.inputs.preparation import Preparation
from pointops.models.training import images
from pointops.models.training.augment import repaint
from pointops.models.training.clouds import labelled_grid
from pointops.models.training.samples import Sample, exposed, placed_in, random_window

_MARGINS = (0.02, 0.15)  # above and beside it, since windows are wider than high
_ALBEDO_LEVEL = 0.4  # such labels have no scale of their own


def stored_frame(preparation: Preparation, example: Example) -> dict[str, Tensor]:
    """The part that its mask spans, with the mask as the last layer. An object gets a margin."""
    grid, mask = labelled_grid(example, preparation)
    layers = images.limited(torch.cat([grid, mask[..., None]], -1)[bounding_box(mask)])
    rows, columns = (int(share * max(layers.shape[:2])) * (not mask.all()) for share in _MARGINS)
    return {"layers": F.pad(layers, (0, 0, columns, columns, rows, rows))}


def photo_of(
    stored: dict[str, Tensor],
    size: tuple[int, int],
    repaints: float,
    preparation: Exposure,
    rng: np.random.Generator,
) -> Sample:
    layers = stored["layers"].numpy()
    shown = layers[..., -1] > 0
    window = random_window(shown, size, rng)
    xyz, color, normals, albedo, shading, light, _ = (
        np.ascontiguousarray(part) for part in np.split(window.blended(layers), range(3, 19, 3), 2)
    )
    xyz = placed_in(window, xyz, shown)
    if rng.random() < repaints:
        order = rng.permutation(3)
        color, albedo, shading = (x.take(order, 2) for x in (color, albedo, shading))
        repaint(_rows(xyz), _rows(color), _rows(albedo), _rows(shading), rng)
    mask = window.inside(shown)
    color = exposed(color, mask, preparation.brightness)
    albedo = exposed(albedo, mask, _ALBEDO_LEVEL)
    return Sample(xyz, color, normals, albedo, light, mask, mask.astype(np.float32))


def _rows(picture: np.ndarray) -> Tensor:
    """They share its memory."""
    return torch.from_numpy(picture).view(-1, 3)
