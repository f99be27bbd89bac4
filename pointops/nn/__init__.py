"""Shared-MLP layers that run on fused kernels."""

from pointops.nn.layer import Freezable
from pointops.nn.point_net import PointNet
from pointops.nn.shared_mlp import SharedMLP, SharedMLPMax

__all__ = ["Freezable", "PointNet", "SharedMLP", "SharedMLPMax"]
