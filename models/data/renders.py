"""Our procedural scenes, rendered when they are first needed."""

from functools import partial
from pathlib import Path

import numpy as np

from pointops.models.data.example import Example, Source, Split

_FIRST_SEED = {"train": 0, "validation": 10**9, "test": 2 * 10**9}
_RENDERER = tuple(sorted((Path(__file__).parents[1] / "render").glob("*.py")))


def sources(count: int, split: Split) -> list[Source]:
    """The renderer's code stands for the files, so changing it renews cached scenes."""
    seeds = range(_FIRST_SEED[split], _FIRST_SEED[split] + count)
    return [Source(f"render {seed}", _RENDERER, partial(_read, seed)) for seed in seeds]


def _read(seed: int) -> Example:
    from pointops.models.render import render  # Open3D takes seconds to import

    scene = render(seed)
    noise = 1 + 0.02 * np.random.default_rng(seed).standard_normal(scene.albedo.shape, np.float32)
    image = scene.albedo * scene.shading * noise
    return Example(
        image, scene.depth, scene.intrinsics, scene.mask, scene.albedo, scene.shading, scene.light
    )
