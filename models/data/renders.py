"""Our own scenes, rendered when they are first needed."""

from functools import partial
from pathlib import Path

from pointops.models.data.example import DataOptions, Example, Source, Split, seeds_of
from pointops.models.data.render import render
from pointops.models.data.render.assets import find_assets

_RENDERER = (
    Path(__file__),
    *sorted(Path(__file__).with_name("render").glob("*.py")),
    *(Path(__file__).parent / "darkroom" / name for name in ("numbers.py", "sensor.py")),
)


def sources(options: DataOptions, split: Split) -> list[Source]:
    """The renderer's code counts among the files, so changing it renews cached scenes."""
    assets = options.assets
    files = _RENDERER + sum(find_assets(assets), ())
    seeds = seeds_of(split, options.scenes)
    return [Source(f"render {seed}", files, partial(_read, seed, assets)) for seed in seeds]


def lone_objects(assets: Path | None, count: int) -> list[Source]:
    """For training, with enough pixels on the object to take windows of it."""
    files = _RENDERER + sum(find_assets(assets), ())
    return [
        Source(f"object {seed}", files, partial(_example, seed, 192, 256, False, assets))
        for seed in seeds_of("train", count)
    ]


def _read(seed: int, assets: Path | None) -> Example:
    """Two scenes in five are rooms. An object covers less of its frame, which is finer."""
    is_room = seed % 5 in (1, 3)
    height, width = (96, 128) if is_room else (144, 192)
    return _example(seed, height, width, is_room, assets)


def _example(seed: int, height: int, width: int, is_room: bool, assets: Path | None) -> Example:
    frame = render(seed, height, width, rooms=is_room, assets=assets)
    return Example(*(getattr(frame, part) for part in Example._fields))
