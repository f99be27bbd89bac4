"""PoInt-Net on every sensor frame in $POINTOPS_DATA. The peers take as long on any frame."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from bench import network
from bench.harness import Case, Contestant, Suite
from bench.inputs import Frame, Inputs
from pointops import io, models
from pointops.models.inputs.frame import default_intrinsics

SUITE = Suite(by_default=False)
# A folder, and in it the image, the depth and the camera.
FRAMES = [
    *(f"lingbot/{number} rgb.* raw_depth.png intrinsics.txt" for number in range(4)),
    "7scenes *color.jpg *depth.png camera-intrinsics.txt",
    "tum_open3d TUM_color.png TUM_depth.png",
    "redwood color_00000.jpg depth_00000.png camera_primesense.json",
    "nyu_metric3d rgb/* depth/* test_annotations.json",
    "kitti rgb/* depth/* test_annotations.json",
    "cleargrasp_d435 *rgb-img.jpg *depth-img.exr camera_intrinsics.yaml",
    "gqcnn_primesense color_0.png depth_0.npy primesense.intr",
    "middlebury/Motorcycle im0.png disp0GT.pfm calib.txt",
    "iphone_arkit image.jpg arkit_depth.png",
    "tiff_sileom rgb_01.png depth_01.tiff",
]


def cases(inputs: Inputs) -> list[Case]:
    if not os.environ.get("POINTOPS_DATA"):
        return []
    side = inputs.network_side
    each = {
        entry.split()[0]: network.case("", partial(prepared, entry, side), inputs)
        for entry in FRAMES
    }
    ours = [
        Contestant(f"pointops, {name}", case.contestants[0].setup, partial(_error, case), "ours")
        for name, case in each.items()
    ]
    first = next(iter(each.values()))
    peers = [
        Contestant(peer.name, peer.setup, lambda _: None, peer.role, peer.needs)
        for peer in first.contestants
        if "OpenVINO" in peer.name or "ONNX" in peer.name
    ]
    return [
        Case(f"point-net, {side}x{side}", ours + peers, lambda error: error, first.error_meaning)
    ]


def prepared(entry: str, side: int) -> tuple[Tensor, Tensor]:
    frame = sensor_frame(entry).resized(side, side)
    return models.prepare(*frame[1:], model=network.MODEL, device="cpu")


def sensor_frame(entry: str) -> Frame:
    name, *patterns = entry.split()
    folder = Path(os.environ["POINTOPS_DATA"], "rgbd", name)
    image, depth, *camera = (next(folder.glob(pattern)) for pattern in patterns)
    found = io.read_frame(image, depth, camera[0] if camera else None)
    assert found.depth is not None
    matrix = (
        default_intrinsics(*found.depth.shape) if found.intrinsics is None else found.intrinsics
    )
    return Frame(name, found.rgb, found.depth, np.asarray(matrix))


def _error(case: Case, result: object) -> float:
    assert case.error is not None
    return case.error(case.contestants[0].read(result))
