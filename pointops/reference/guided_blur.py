from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.reference.images import shifted, weighted


def guided_blur(image: Tensor, guide: Tensor, strength: Tensor, steps: list[int]) -> Tensor:
    guide = F.pad(guide, (0, 0, 0, 0, 0, 1))  # marks the outside even with no guide channels
    for step, dim in product(steps, (-2, -1)):
        total, weights = image, torch.ones_like(guide[:, :1])
        for offset in (-step, step):
            squared = (shifted(guide, offset, dim) - guide).square().sum(1, keepdim=True)
            weight = (strength[:, None, None, None] / (1 + squared).square()).nan_to_num(0).relu()
            total = total + weighted(shifted(image, offset, dim), weight)
            weights = weights + weight
        image = total / weights
    return image
