"""From a frame's arrays to albedo and shading.

The peers do less: they neither fill holes nor smooth, so their results are not compared.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import runtimes
from bench.backproject import open3d_cloud
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Frame, Inputs, K
from bench.network import DEFAULT, MODEL, channels_first
from bench.published import published_copy
from pointops import models
from pointops.io import encode_png

SUITE = Suite()
MODELS = (MODEL, DEFAULT, "point-net-local", "tlpnet")


def cases(inputs: Inputs) -> list[Case]:
    sides = inputs.network_side, max(inputs.network_side // 4, 1)
    command = [
        Contestant(
            "pointops decompose",
            partial(_command, inputs.frame),
            role="ours",
            in_this_process=False,
        ),
        Contestant(
            "import torch",
            lambda: partial(_python, "-c", "import torch"),
            role="aside",
            in_this_process=False,
        ),
    ]
    return [
        *(case(inputs.frame.resized(side, side), inputs, MODEL) for side in sides),
        Case(f"the command, {inputs.frame.size}", command),
    ]


def case(frame: Frame, inputs: Inputs, model: str) -> Case:
    return Case(
        frame.size,
        [
            *(
                Contestant(
                    f"pointops, {name}",
                    partial(_ours, frame, name),
                    role="ours" if name == model else "aside",
                )
                for name in MODELS
            ),
            Contestant(
                "Open3D + ONNX Runtime",
                partial(_peers, frame, runtimes.onnx_runtime, inputs.threads),
                needs=("open3d", "onnx", "onnxruntime"),
            ),
            Contestant(
                "Open3D + OpenVINO",
                partial(_peers, frame, runtimes.openvino, inputs.threads),
                needs=("open3d", "onnx", "openvino"),
            ),
        ],
    )


def _ours(frame: Frame, model: str) -> Call:
    return partial(models.decompose, *frame[1:], model=models.load(model).frozen())


def _command(frame: Frame) -> Call:
    folder = tempfile.TemporaryDirectory()
    Path(folder.name, "rgb.png").write_bytes(encode_png(frame.rgb))
    Path(folder.name, "depth.png").write_bytes(encode_png(frame.depth))
    np.savetxt(Path(folder.name, "camera.txt"), frame.intrinsics)
    command = (
        "decompose rgb.png --depth depth.png --intrinsics camera.txt --out result --device cpu"
    )
    return lambda: _python("-m", "pointops.models", *command.split(), folder=folder.name)


def _python(*arguments: str, folder: str | None = None) -> None:
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


def _peers(frame: Frame, runtime: Any, threads: int) -> Call:
    import open3d

    make_cloud = open3d_cloud(frame)

    def geometry() -> tuple[torch.Tensor, ...]:
        cloud = make_cloud()
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(K))
        cloud.orient_normals_towards_camera_location()
        rows = np.hstack([cloud.points, cloud.colors]), np.asarray(cloud.normals)
        return channels_first(*(torch.from_numpy(part).float() for part in rows))

    network = runtime(published_copy(models.load(MODEL)), geometry(), threads)
    return lambda: network(*geometry())
