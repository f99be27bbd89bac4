"""Intrinsic decomposition models built on pointops."""

from pointops.models.checkpoint import load, save
from pointops.models.decomposition import Decomposition, decompose, decompose_cloud, prepare
from pointops.models.local_net import PoIntNetLocal
from pointops.models.point_net import PoIntNet
from pointops.models.prediction import Prediction
from pointops.models.preparation import Preparation
from pointops.models.relighting import relight
from pointops.models.tlpnet import TLPNet

__all__ = [
    "Decomposition",
    "PoIntNet",
    "PoIntNetLocal",
    "Prediction",
    "Preparation",
    "TLPNet",
    "decompose",
    "decompose_cloud",
    "load",
    "prepare",
    "relight",
    "save",
]
