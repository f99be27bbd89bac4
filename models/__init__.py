"""Intrinsic decomposition models built on pointops."""

from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import Prediction
from pointops.models.networks.checkpoint import load, save
from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.networks.surface.network import SurfaceNet
from pointops.models.networks.tlpnet.network import TLPNet
from pointops.models.pipeline.decomposition import decompose, decompose_cloud, prepare
from pointops.models.pipeline.relighting import relight
from pointops.models.pipeline.result import Decomposition
from pointops.models.pipeline.streaming import FrameStream

__all__ = [
    "Decomposition",
    "FrameStream",
    "PoIntNet",
    "PoIntNetLocal",
    "Prediction",
    "Preparation",
    "SurfaceNet",
    "TLPNet",
    "decompose",
    "decompose_cloud",
    "load",
    "prepare",
    "relight",
    "save",
]
