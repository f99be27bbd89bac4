"""How much the albedo of real scans changes with what should not matter, in percent of its mean.

Run as `python -m bench.whole_scans [MODEL]`, with POINTOPS_DATA.
"""

import os
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer

from pointops import io, models

SCANS = {
    "ScanNet room": ("clouds/scannet_scene0000_00.bin", 6),
    "kitchen": ("scans/kitchen_mesh.ply", None),
}
_TURNS = (0.6, 2.5, 4.0)  # radians
_COPIES = (5, 2)


def changes(scan: io.ScanFile, model: str) -> dict[str, float]:
    """The worst of each kind. The scan has only its positions and colours."""
    assert scan.rgb is not None
    xyz, rgb = scan.xyz.astype(np.float64), scan.rgb / 255

    def split(points: np.ndarray, colors: np.ndarray = rgb, **options: Any) -> models.Decomposition:
        return models.decompose_cloud(
            np.hstack([points, colors]), color_space="srgb", model=model, **options
        )

    def change(
        found: models.Decomposition, expected: models.Decomposition, rows: Any = ...
    ) -> float:
        copies = found.albedo[: len(found.albedo) // len(xyz) * len(xyz)].view(-1, len(xyz), 3)
        errors = (copies - expected.albedo[rows]).abs().mean((1, 2))
        return 100 * float(errors.max() / expected.albedo.mean())

    plain, order = split(xyz), np.random.default_rng(0).permutation(len(xyz))
    right, down, ahead = axes = plain.view.double().numpy()
    width, height, length = np.ptp(xyz @ axes.T, axis=0)
    eye = xyz.mean(0) - 0.15 * height * down
    seen = split(xyz, viewpoint=eye)
    eyes = [
        eye + 0.15 * (x * width * right + z * length * ahead) for x, z in ((1, 1), (-1, 0), (0, -1))
    ]
    turned = [(xyz - eye) @ cv2.Rodrigues(angle * down)[0] + eye for angle in _TURNS]
    copies = [xyz + 1.1 * (x * width * right + z * length * ahead) for x, z in np.ndindex(_COPIES)]
    return {
        "shuffled": change(split(xyz[order], rgb[order]), plain, order),
        "an outlier": change(split(np.vstack([xyz, eye + 1e5]), np.vstack([rgb, rgb[0]])), plain),
        "viewpoint moved 1 cm": change(split(xyz, viewpoint=eye + 0.01 * right), seen),
        "viewpoint moved far": max(change(split(xyz, viewpoint=other), seen) for other in eyes),
        "turned": max(change(split(points), plain) for points in turned),
        "beside nine copies": change(
            split(np.vstack(copies), np.tile(rgb, (len(copies), 1))), plain
        ),
    }


def main(model: Annotated[str, typer.Argument()] = "default") -> None:
    for name, (file, columns) in SCANS.items():
        found = changes(io.read_scan(Path(os.environ["POINTOPS_DATA"], file), columns), model)
        print(f"{name}:", ", ".join(f"{kind} {value:.2f}" for kind, value in found.items()))


if __name__ == "__main__":
    typer.run(main)
