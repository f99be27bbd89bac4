import torch
import torch.nn.functional as F
from torch import Tensor

from pointops.reference.images import weighted


def fill_holes(image: Tensor, weight: Tensor) -> Tensor:
    if image.numel() == 0:
        return image.clone()
    weight = weight.nan_to_num(0).clamp(0, 1)[:, None]
    kept = weighted(image, weight)
    sums = F.avg_pool2d(torch.cat([kept, weight], 1), 2, ceil_mode=True, divisor_override=1)
    coarse = (sums[:, :-1] / sums[:, -1:]).where(sums[:, -1:] > 0, 0)
    if max(coarse.shape[2:]) > 1:
        coarse = fill_holes(coarse, sums[:, -1])
    below = F.interpolate(coarse, scale_factor=2, mode="bilinear")
    return kept + weighted(below[..., : image.shape[2], : image.shape[3]], 1 - weight)
