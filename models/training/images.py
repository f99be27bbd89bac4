"""From a labelled frame to the labelled image that is cached, and from that to a training crop.

A labelled image's (H, W, 10) layers are colour, albedo, shading and mask, zero outside the mask.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.models.base.arguments import as_tensor
from pointops.models.base.color import is_lit
from pointops.models.base.resizing import bounding_box, resized, uncovered
from pointops.models.base.statistics import sample_lit_rows
from pointops.models.data.example import Example
from pointops.models.inputs.exposure import Meter
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.tlpnet.network import ImagePreparation
from pointops.models.training.augment import relevel, repaint
from pointops.models.training.labels import albedo_and_shading, checked_rows
from pointops.models.training.samples import Sample

_MASK = 9
_DARK = 0.005  # keeps the quotient of two dark values near 1
_MOST_PIXELS = 384**2  # leaves room to crop the paper's 256x256 images
_COVERAGE = 0.3  # a resampled pixel with less of it is outside the mask
_ZOOMS = (0.95, 1.7)  # a frame's side over a crop's, for equal areas


def labelled_image(preparation: ImagePreparation, example: Example) -> dict[str, Tensor]:
    """The part of the frame that its mask spans."""
    mask = as_tensor(example.mask) != 0
    color = checked_rows(example.image, "the image", mask)
    box, sample = bounding_box(mask), sample_lit_rows(is_lit(color, 1, False), mask.flatten())
    meter = Meter(color[sample], preparation)
    color, sample = meter.exposed(color), sample[meter.rows]
    labels = albedo_and_shading(example, mask, sample, preparation.brightness)
    layers = torch.cat([color, *labels, mask.view(-1, 1)], 1).unflatten(0, mask.shape)[box]
    return {"layers": limited(layers)}


def layers_of(sample: Sample) -> Tensor:
    """Gloss and noise count as shading."""
    color, albedo, mask = (torch.from_numpy(x) for x in (sample.color, sample.albedo, sample.mask))
    shading = SHADING_LEVEL * (color + _DARK) / (albedo + _DARK)
    return torch.cat([color, albedo, shading, mask[..., None]], -1) * mask[..., None]


def limited(layers: Tensor) -> Tensor:
    """Reduced, if it is larger than training needs."""
    if (scale := (_MOST_PIXELS / layers[..., 0].numel()) ** 0.5) < 1:
        height, width = (max(round(scale * side), 1) for side in layers.shape[:2])
        return fitted(layers, height, width)
    return layers


def fitted(layers: Tensor, height: int, width: int) -> Tensor:
    return uncovered(resized(layers.float(), height, width), _COVERAGE)


def relevelled(layers: Tensor, level: float, repaints: float, rng: np.random.Generator) -> Tensor:
    """A square crop at the usual levels, with a chance `repaints` of other albedo and shading."""
    inside = layers[..., _MASK].nonzero(as_tuple=True)
    rows = layers[inside]
    if len(rows) == 0:
        return layers
    color, albedo, shading, _ = rows.split(3, 1)
    if rng.random() < repaints:
        places = F.pad(torch.stack(inside, 1) * (2 / len(layers)), (0, 1))
        repaint(places, color, albedo, shading, rng)
    relevel(color, albedo, shading, level)
    return layers.index_put_(inside, rows)


def random_view(layers: Tensor, side: int, roll: float, rng: np.random.Generator) -> Tensor:
    """Zooms, stretches a little, mirrors half the time, turns, and permutes colour channels."""
    shape = np.array(layers.shape[:2])
    zoom = np.exp(rng.uniform(*np.log(_ZOOMS)) + rng.normal(0, 0.05) * np.array([1, -1]))
    shape = (shape * zoom * side / np.sqrt(shape.prod())).round().clip(1, 8 * side).astype(int)
    layers = resized(layers.float(), *shape.tolist())
    angle = rng.normal(0, roll)
    if rng.random() >= 0.5:  # these stay sharp
        angle = 0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn[:, 0] *= rng.choice([-1, 1])
    spare = shape[::-1] - side
    shift = 2 * rng.integers(np.minimum(spare, 0), np.maximum(spare, 0) + 1) - spare
    view = torch.tensor(np.c_[side * turn, shift] / shape[::-1, None], dtype=torch.float32)
    grid = F.affine_grid(view[None], [1, 1, side, side], align_corners=False)
    planes = F.grid_sample(layers.permute(2, 0, 1)[None], grid, align_corners=False)[0]
    order = rng.permutation(3)
    channels = torch.tensor([*order, *(order + 3), *(order + 6), _MASK])
    return uncovered(planes[channels].permute(1, 2, 0).contiguous(), _COVERAGE)
