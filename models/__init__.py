"""Intrinsic decomposition models built on pointops."""

from pointops.models.inputs.preparation import Preparation
from pointops.models.networks.base import Prediction
from pointops.models.networks.checkpoint import load, save
from pointops.models.networks.local.network import PoIntNetLocal
from pointops.models.networks.point_net.network import PoIntNet
from pointops.models.networks.surface.network import SurfaceNet
from pointops.models.networks.tlpnet.network import TLPNet
from pointops.models.pipeline.decomposition import (
    Decomposition,
    decompose,
    decompose_cloud,
    prepare,
)
from pointops.models.pipeline.relighting import relight

__all__ = [
    "Decomposition",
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
