import torch
from torch import Tensor


def decode_srgb(values: Tensor) -> Tensor:
    """From sRGB values on a scale of 0 to 1 to linear ones."""
    curved = ((values.clamp(min=0) + 0.055) / 1.055) ** 2.4
    return torch.where(values <= 0.04045, values / 12.92, curved)
