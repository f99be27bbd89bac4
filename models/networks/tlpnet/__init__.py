"""TLPNet: a Transformer for reflectance and a Laplacian Pyramid for shading.

Inside, tensors are (B, C, H, W). Features are channels-last in memory, for the convolutions, and
colours are planar, for arithmetic across channels.
"""

from pointops.models.networks.tlpnet.network import (
    MULTIPLE,
    ImagePrediction,
    ImagePreparation,
    TLPNet,
)
from pointops.models.networks.tlpnet.shading import MOST_LEVELS

__all__ = ["MOST_LEVELS", "MULTIPLE", "ImagePrediction", "ImagePreparation", "TLPNet"]
