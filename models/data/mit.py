"""MIT Intrinsic Images (Grosse et al. 2009), with Barron and Malik's depth and split."""

from functools import partial
from pathlib import Path

import numpy as np
import scipy.io

from pointops.models.data.example import Example, Source, Split, read_values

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


def sources(root: Path, split: Split) -> list[Source]:
    """Training also uses the extra lightings of each object."""
    found = []
    for name in OBJECTS[split]:
        folder = root / name
        lightings = sorted(folder.glob("light??.png")) if split == "train" else []
        labels = [folder / file for file in ("Z.mat", "mask.png", "reflectance.png", "shading.png")]
        for image in [folder / "diffuse.png", *lightings]:
            found.append(
                Source(f"{name}/{image.stem}", (image, *labels), partial(_read, image, *labels))
            )
    return found


def _read(image: Path, heights: Path, mask: Path, albedo: Path, shading: Path) -> Example:
    height = scipy.io.loadmat(heights)["depth"]  # in pixels, toward the camera
    rows, columns = height.shape
    focal = _FOCAL_LENGTH * max(rows, columns)
    return Example(
        read_values(image),
        focal - (height - np.nanmedian(height)),
        np.array([[focal, 0, (columns - 1) / 2], [0, focal, (rows - 1) / 2], [0, 0, 1]]),
        read_values(mask)[..., 0] > 0,
        read_values(albedo),
        read_values(shading) if image.stem == "diffuse" else None,
    )
