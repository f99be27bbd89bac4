"""MIT Intrinsic Images (Grosse et al. 2009), with Barron and Malik's depth and split."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from pointops.io import declined_as, reading
from pointops.models.base.color import read_linear
from pointops.models.data.example import DataOptions, Example, Source, Split

OBJECTS = {
    "train": ["apple", "box", "cup1", "dinosaur", "panther", "paper1", "phone", "teabag2"],
    "validation": ["frog1", "squirrel"],
    "test": [
        "cup2",
        "deer",
        "frog2",
        "paper2",
        "pear",
        "potato",
        "raccoon",
        "sun",
        "teabag1",
        "turtle",
    ],
}
_FOCAL_LENGTH = 4  # in image sides: the depth is orthographic, so the camera is put far away


def sources(options: DataOptions, split: Split) -> list[Source]:
    """Training also uses the extra lightings of each object."""
    found = []
    for name in OBJECTS[split]:
        folder = options.root / name
        lightings = sorted(folder.glob("light??.png")) if split == "train" else []
        labels = [folder / file for file in ("Z.mat", "mask.png", "reflectance.png", "shading.png")]
        for image in [folder / "diffuse.png", *lightings]:
            found.append(
                Source(f"{name}/{image.stem}", (image, *labels), partial(_read, image, *labels))
            )
    return found


def _read(image: Path, heights: Path, mask: Path, albedo: Path, shading: Path) -> Example:
    with reading(heights), declined_as("damaged, or holds no depth"):
        height = scipy.io.loadmat(heights)["depth"]  # in pixels, toward the camera
        rows, columns = height.shape
    focal = _FOCAL_LENGTH * max(rows, columns)
    return Example(
        read_linear(image, is_srgb=False),
        focal - (height - np.nanmedian(height)),
        np.array([[focal, 0, (columns - 1) / 2], [0, focal, (rows - 1) / 2], [0, 0, 1]]),
        read_linear(mask, is_srgb=False)[..., 0] > 0,
        read_linear(albedo, is_srgb=False),
        read_linear(shading, is_srgb=False) if image.stem == "diffuse" else None,
    )
