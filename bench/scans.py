"""Albedo error on held-out traced rooms: as frames, as clouds of one view, and as a fused scan.

Run as `python -m bench.scans [MODEL...] [--scenes N] [--assets FOLDER]`.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

import pointops
from pointops import models
from pointops.models.base.color import linear_array
from pointops.models.data import darkroom, world
from pointops.models.data.example import seeds_of
from pointops.models.evaluation.real_measures import albedo_error

_VIEWS = 3
_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)


def scan_errors(views: list[darkroom.View], model: str, seed: int) -> dict[str, float]:
    """The mean log of each view's error. The scan has its true normals."""
    points, normals, photo = darkroom.fuse(views, np.random.default_rng(seed), sensors=0)
    image, mask = linear_array(photo.image, is_srgb=True), np.isfinite(points[..., 0]) & photo.mask
    frames, clouds = [], []
    for view, rgb in zip(views, np.split(photo.image, len(views)), strict=True):
        frames.append(models.decompose(rgb, view.depth, view.intrinsics, model=model).albedo)
        cloud = pointops.backproject(torch.tensor(view.depth), view.intrinsics, torch.tensor(rgb))
        clouds.append(
            models.decompose_cloud(cloud.flatten(0, 1), color_space="srgb", model=model).albedo
        )
    xyz = points.reshape(-1, 3) @ _Z_UP
    scan = models.decompose_cloud(
        np.hstack([xyz, image.reshape(-1, 3)]),
        color_space="linear",
        normals=normals.reshape(-1, 3) @ _Z_UP,
        model=model,
    )

    def error(albedo: torch.Tensor) -> float:
        layers = albedo.cpu().numpy().reshape(image.shape), image, photo.albedo, mask
        by_view = zip(*(np.split(layer, len(views)) for layer in layers), strict=True)
        return float(np.mean([np.log(albedo_error(*parts)) for parts in by_view]))

    found = {"frames": torch.cat(frames), "clouds": torch.cat(clouds), "scan": scan.albedo}
    return {name: error(albedo) for name, albedo in found.items()}


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    scenes: int = 10,
    assets: Path | None = None,
) -> None:
    rooms = {
        seed: world.trace(seed, kind="room", views=_VIEWS, assets=assets)
        for seed in seeds_of("test", scenes)
    }
    for model in names or ["default"]:
        errors = [scan_errors(views, model, seed) for seed, views in rooms.items()]
        means = (f"{name} {np.exp(np.mean([e[name] for e in errors])):.2f}" for name in errors[0])
        print(f"{model:18}", ", ".join(means))


if __name__ == "__main__":
    typer.run(main)
