"""Relights held-out scenes, and compares with renders of them under the new lamp.

Run as `python -m bench.relighting [--model M] [--scenes N]`.
"""

import numpy as np
import typer

from pointops import models
from pointops.models.data.render.assets import Assets
from pointops.models.data.render.scenes import random_object, random_room
from pointops.models.data.render.tracing import trace
from pointops.models.evaluation.metrics import mse

_FIRST_SEED = 3 * 10**9  # beyond those of training, validation and testing


def relighting_errors(model: str, seed: int) -> dict[str, float]:
    """Each method's squared error over the true image's mean square, after fitting one scale."""
    rng = np.random.default_rng(_FIRST_SEED + seed)
    is_room = seed % 2
    scene = (random_room if is_room else random_object)(rng, Assets())
    moved = scene.lamps[0].position * ([-1, 1, -1] if is_room else [-1, -1, 1])
    before = trace(scene, 144, 192, 8, rng)
    after = trace(scene._replace(lamps=[scene.lamps[0]._replace(position=moved)]), 144, 192, 8, rng)
    result = models.decompose(
        *before[:3], color_space="linear", mask=before.mask, model=model
    ).cpu()
    position = (moved - scene.camera_position) @ scene.camera_rotation
    normals, _, points = (x.numpy() for x in result.geometry())
    light = position - points
    cosine = (light * normals).sum(-1) / np.linalg.norm(light, axis=-1)
    images = {
        "learned shader": models.relight(result, position=position, model=model).numpy(),
        "direct shading": result.albedo.numpy() * cosine.clip(0)[..., None],
        "the original image": before.image,
    }
    energy = np.square(after.image[after.mask]).mean()
    return {name: mse(after.image, x, after.mask) / energy for name, x in images.items()}


def main(model: str = "default", scenes: int = 60) -> None:
    errors = [relighting_errors(model, seed) for seed in range(scenes)]
    for name in errors[0]:
        objects, rooms = (np.mean([e[name] for e in errors[first::2]]) for first in (0, 1))
        print(f"{name:20} objects {objects:.3f}, rooms {rooms:.3f}")


if __name__ == "__main__":
    typer.run(main)
