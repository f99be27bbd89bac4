"""Fused point-cloud kernels for PyTorch."""

import importlib
from typing import TYPE_CHECKING

from pointops import nn
from pointops.backend import use_reference
from pointops.camera import check_intrinsics, scale_intrinsics
from pointops.color import decode_srgb, encode_srgb
from pointops.depth import is_measured
from pointops.errors import InputError
from pointops.ops.backproject import backproject
from pointops.ops.estimate_normals import estimate_normals
from pointops.ops.fill_holes import fill_holes
from pointops.ops.guided_blur import guided_blur
from pointops.ops.knn import Neighbors, knn
from pointops.ops.neighbor_max import neighbor_max
from pointops.ops.orient_normals import orient_normals
from pointops.ops.rgbd_to_cloud import Cloud, rgbd_to_cloud
from pointops.ops.smooth_planes import smooth_planes
from pointops.ops.voxel_downsample import Voxels, voxel_downsample

__version__ = "0.1.0"
__all__ = [
    "Cloud",
    "InputError",
    "Neighbors",
    "Voxels",
    "backproject",
    "check_intrinsics",
    "decode_srgb",
    "encode_srgb",
    "estimate_normals",
    "fill_holes",
    "guided_blur",
    "is_measured",
    "knn",
    "neighbor_max",
    "nn",
    "orient_normals",
    "rgbd_to_cloud",
    "scale_intrinsics",
    "smooth_planes",
    "use_reference",
    "voxel_downsample",
]

_POINTCEPT_NAMES = {
    "aggregation",
    "ball_query",
    "ball_query_and_group",
    "batch2offset",
    "farthest_point_sampling",
    "grouping",
    "interpolation",
    "knn_query",
    "knn_query_and_group",
    "offset2batch",
    "query_and_group",
    "subtraction",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "models":  # imported on first use: the ops do not depend on it
            return importlib.import_module("pointops.models")
        message = f"module 'pointops' has no attribute {name!r}"
        if name in _POINTCEPT_NAMES:
            message += (
                ". It belongs to Pointcept's package of the same name, which is another library; "
                "install that one from Pointcept's repository, in a separate environment"
            )
        raise AttributeError(message)
