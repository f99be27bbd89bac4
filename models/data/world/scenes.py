"""The traced scenes as a data set."""

from functools import partial
from pathlib import Path

import numpy as np

from pointops.models.base.color import linear_array
from pointops.models.data.darkroom.developing import develop
from pointops.models.data.darkroom.views import View
from pointops.models.data.example import DataOptions, Example, Source, Split, seeds_of
from pointops.models.data.render.assets import find_assets
from pointops.models.data.world.tracing import kind_of, trace

_VIEWS = {"room": 3, "table": 2, "street": 2, "yard": 2, "object": 2, "surface": 1}
_DATA = Path(__file__).parents[1]
_RENDERER = tuple(
    path
    for part in ("world", "render", "darkroom")
    for path in sorted((_DATA / part).rglob("*.py"))
)


def sources(options: DataOptions, split: Split) -> list[Source]:
    """The renderer's code counts among the files, so changing it renews cached scenes."""
    assets = options.assets
    files = _RENDERER + sum(find_assets(assets), ())
    return [
        Source(f"world {seed}", files, partial(_read, seed, assets), partial(_views, seed, assets))
        for seed in seeds_of(split, options.scenes)
    ]


def _views(seed: int, assets: Path | None) -> list[View]:
    return trace(seed, views=_VIEWS[kind_of(seed)], assets=assets)


def _read(seed: int, assets: Path | None) -> Example:
    """One photo of the first view."""
    [view] = trace(seed, assets=assets)
    photo = develop(view, np.random.default_rng(seed))
    labels = {part: getattr(photo, part) for part in Example._fields}
    return Example(**labels | {"image": linear_array(photo.image, is_srgb=True)})
