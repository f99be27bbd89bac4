"""The frame that everything is measured on, and the clouds made from it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

import pointops
from pointops.io import read_depth, read_image, read_intrinsics
from pointops.models.inputs.frame import default_intrinsics

DEPTH_SCALE = 1000.0
SMALL_CLOUD = 20_000
K = 16


class Frame(NamedTuple):
    name: str
    rgb: np.ndarray
    depth: np.ndarray
    intrinsics: np.ndarray

    @property
    def size(self) -> str:
        return f"{self.depth.shape[1]}x{self.depth.shape[0]}"

    def resized(self, height: int, width: int) -> "Frame":
        scales = width / self.depth.shape[1], height / self.depth.shape[0]
        return Frame(
            self.name,
            cv2.resize(self.rgb, (width, height)),
            cv2.resize(self.depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT),
            pointops.scale_intrinsics(self.intrinsics, *scales).numpy(),
        )

    def measured(self) -> np.ndarray:
        return (self.depth > 0) & (self.depth < 65535)

    def cloud(self) -> np.ndarray:
        """The measured points in metres, in pixel order."""
        points = pointops.backproject(
            torch.tensor(self.depth), self.intrinsics, depth_scale=DEPTH_SCALE
        )
        return points.numpy()[self.measured()]


@dataclass(frozen=True)
class Inputs:
    frame: Frame
    network_side: int
    threads: int
    seconds: float
    device: str = "cpu"

    def frames(self) -> list[Frame]:
        height, width = self.frame.depth.shape
        return [self.frame, self.frame.resized(max(height // 4, 1), max(width // 4, 1))]

    def shuffled_clouds(self) -> list[np.ndarray]:
        cloud = np.random.default_rng(0).permutation(self.frame.cloud())
        return [cloud, cloud[:SMALL_CLOUD]] if len(cloud) > SMALL_CLOUD else [cloud]


def read_frame(image: Path, depth: Path, intrinsics: str | Path | None) -> Frame:
    rgb, depths = read_image(image).rgb, read_depth(depth)
    if rgb.dtype != np.uint8 or depths.shape != rgb.shape[:2]:
        raise ValueError(f"{image} must have 8 bits and the size of {depth}")
    camera = (
        read_intrinsics(intrinsics, depths.shape)
        if intrinsics
        else default_intrinsics(*depths.shape).numpy()
    )
    return Frame("/".join(image.parts[-3:]), rgb, depths, camera)


def default_frame() -> Frame:
    """A sensor frame from $POINTOPS_DATA, or else the rendered sample."""
    if data := os.environ.get("POINTOPS_DATA"):
        folder = Path(data, "rgbd/lingbot/1")
        return read_frame(folder / "rgb.jpg", folder / "raw_depth.png", folder / "intrinsics.txt")
    folder = Path(__file__).parents[1] / "sample"
    frame = read_frame(folder / "rgb.jpg", folder / "depth.png", folder / "intrinsics.txt")
    return frame._replace(name="sample/rgb.jpg (rendered)")
