"""ShapeNet-Intrinsic (Janner et al. 2017): <category>_{train,val,test} beside shader.npy."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from pointops.models.base.color import read_linear
from pointops.models.data.example import DataOptions, Example, Source, Split

_FOLDERS = {"train": "*_train", "validation": "*_val", "test": "*_test"}
_PARTS = ("albedo", "shading", "depth", "normals", "mask")
_FOCAL_LENGTH = 35 / 32  # Blender's default lens, in image widths
_CAMERA = np.array([0, -8.5, 5])
# Right, down and forward in Blender's world, for a camera turned 60 degrees about x.
_AXES = np.array([[1, 0, 0], [0, -0.5, -(0.75**0.5)], [0, 0.75**0.5, -0.5]])


def sources(options: DataOptions, split: Split) -> list[Source]:
    """Light directions are labelled if the folder has the lamps' file."""
    lamps = [path for path in [options.root / "shader.npy"] if path.exists()]
    found = []
    for albedo in sorted(options.root.glob(f"{_FOLDERS[split]}/*_albedo.png")):
        number = albedo.name.removesuffix("_albedo.png")
        files = [albedo.with_name(f"{number}_{part}.png") for part in _PARTS]
        found.append(
            Source(
                f"{albedo.parent.name}/{number}",
                (*files, *lamps),
                partial(_read, files, lamps, number),
            )
        )
    return found


def _read(files: list[Path], lamps: list[Path], number: str) -> Example:
    albedo, shading, levels, normals, coverage = (read_linear(x, is_srgb=False) for x in files)
    shading, levels, mask = shading[..., [0, 0, 0]], levels[..., 0], coverage[..., 0] > 0.99
    height, width = mask.shape
    focal, cx, cy = _FOCAL_LENGTH * width, (width - 1) / 2, (height - 1) / 2
    distance = np.linalg.norm(_CAMERA)
    depth = distance * (
        1 + _span(levels, 2 * normals - 1, mask) / focal * (levels - np.median(levels[mask]))
    )
    light = None
    if lamps:
        v, u = np.mgrid[:height, :width]
        points = (
            np.stack([(u - cx) / focal, (v - cy) / focal, np.ones(u.shape)], -1) * depth[..., None]
        )
        light = _AXES @ (np.load(lamps[0], mmap_mode="r")[int(number), 1:] - _CAMERA) - points
        light /= np.linalg.norm(light, axis=-1, keepdims=True)
    camera = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])
    return Example(albedo * shading, depth, camera, mask, albedo, shading, light)


def _span(levels: np.ndarray, normals: np.ndarray, mask: np.ndarray) -> float:
    """Each depth picture is stretched to 0-1. Its true span, in pixel widths, makes its slopes
    those of the normals picture, whose channels point down, right and toward the camera."""
    slopes = np.stack(np.gradient(cv2.blur(levels, (3, 3))), -1)
    inner = cv2.erode(mask.astype(np.uint8), np.ones((5, 5))) > 0
    usable = inner & (np.abs(slopes).max(-1) < 0.03) & (normals[..., 2] > 0.4)
    level_slope = np.abs(slopes[usable]).sum()
    if level_slope == 0:  # too thin or too flat to tell: as deep as it is wide
        return float(np.sqrt(mask.sum()))
    return float(np.abs(normals[usable, :2] / normals[usable, 2:]).sum() / level_slope)
