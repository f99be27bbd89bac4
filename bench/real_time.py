"""The default model on each sensor frame at 640x480, and on a folder of frames.

small_gicp finds only the normals, so its result is not compared.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from io import StringIO
from pathlib import Path

import cv2
import numpy as np
import torch

from bench import estimate_normals
from bench.harness import Call, Case, Contestant, Plan, Suite
from bench.inputs import Frame, Inputs, K
from bench.sensors import FRAMES, sensor_frame
from pointops import models
from pointops.models.cli.inputs import Settings
from pointops.models.cli.pairing import find_pairs
from pointops.models.cli.results import Wanted
from pointops.models.cli.sequence import decompose_all

SUITE = Suite(by_default=False, ranked=True)
_SIZE, _FOLDER_FRAMES = (480, 640), 100


def cases(inputs: Inputs) -> list[Plan]:
    entries = FRAMES if os.environ.get("POINTOPS_DATA") else []
    plans = [
        Plan(x.split()[0], partial(lambda x: _case(sensor_frame(x), inputs), x)) for x in entries
    ]
    return [
        *(plans or [Plan(inputs.frame.name, partial(_case, inputs.frame, inputs))]),
        Plan("interfaces", partial(_interfaces, inputs.frame.resized(*_SIZE))),
        Plan("folder", partial(_folder_case, inputs.frame.resized(*_SIZE))),
    ]


def _case(frame: Frame, inputs: Inputs) -> Case:
    frame = frame.resized(*_SIZE)
    peers = estimate_normals.peers(frame.cloud(), inputs, K)
    ours = Contestant("pointops", partial(_arrays, frame), lambda _: None, "ours")
    return Case(frame.name, [ours, *(peer for peer in peers if peer.name == "small_gicp")])


def _interfaces(frame: Frame) -> Case:
    def limited(setting: str) -> Call:
        if setting == "one thread":
            torch.set_num_threads(1)
        else:
            os.environ["POINTOPS_CPU"] = "avx2"
        return _arrays(frame)

    setups: dict[str, Callable[[], Call]] = {
        "decompose": partial(_arrays, frame),
        "FrameStream": lambda: partial(models.FrameStream(device="cpu"), *frame[1:]),
        "decompose, AVX2": partial(limited, "AVX2"),
        "decompose, one thread": partial(limited, "one thread"),
        "decompose, 128x128": partial(_arrays, frame.resized(128, 128)),
        "decompose, 3840x2160": partial(_arrays, frame.resized(2160, 3840)),
    }
    return Case("interfaces", [Contestant(name, x, role="ours") for name, x in setups.items()])


def _folder_case(frame: Frame) -> Case:
    def in_memory() -> Call:
        call = _arrays(frame)
        return lambda: all(call() for _ in range(_FOLDER_FRAMES))

    contestants = [
        Contestant(
            "albedo and shading as PNG", partial(_folder, frame, ["albedo", "shading"]), role="ours"
        ),
        Contestant("every picture", partial(_folder, frame, None), role="ours"),
        Contestant("arrays", in_memory),
    ]
    return Case(f"a folder of {_FOLDER_FRAMES} frames", contestants)


def _arrays(frame: Frame) -> Call:
    return partial(models.decompose, *frame[1:], device="cpu")


def _folder(frame: Frame, layers: list[str] | None) -> Call:
    folder = tempfile.TemporaryDirectory()
    for number in range(_FOLDER_FRAMES):
        cv2.imwrite(f"{folder.name}/{number}.jpg", np.roll(frame.rgb[..., ::-1], number, 1))
        cv2.imwrite(f"{folder.name}/{number}.png", np.roll(frame.depth, number, 1))

    def call() -> None:
        images, depths = Path(folder.name, "*.jpg"), Path(folder.name, "*.png")
        out, wanted = Path(tempfile.mkdtemp(dir=folder.name)), Wanted(None, layers, False)
        with contextlib.redirect_stdout(StringIO()):
            decompose_all(
                find_pairs(images, depths), Settings(depths, device="cpu"), out, wanted, True
            )

    return call
