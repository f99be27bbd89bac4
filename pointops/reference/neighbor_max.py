import torch
import torch.nn.functional as F
from torch import Tensor


def neighbor_max(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    """Padding points at an extra row of zeros, which counts only where a list has nothing else."""
    rows = features.shape[1]
    listed = (indices >= 0) & (indices < rows)
    first = indices.gather(2, listed.int().argmax(2, keepdim=True))
    indices = indices.where(listed, first.where(listed.any(2, keepdim=True), -1))
    clouds = torch.arange(len(features), device=features.device)[:, None, None]
    maxima, places = F.pad(features, (0, 0, 0, 1))[clouds, indices].max(2)
    return maxima, indices.gather(2, places).int()
