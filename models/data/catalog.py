"""The data sets by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pointops import InputError
from pointops.models.data import folder, mit, shapenet, sintel
from pointops.models.data.example import Source, Split


def sources_on_disk(
    dataset: str,
    root: Path | None,
    split: Split,
    frame_list: Path | None = None,
    color_space: str | None = None,
) -> list[Source]:
    if root is None or not root.is_dir():
        raise InputError(
            f"the {dataset} data set needs a data folder" + (f"; {root} is none" if root else "")
        )
    readers: dict[str, Callable[[Path, Split], list[Source]]] = {
        "mit": mit.sources,
        "shapenet": shapenet.sources,
        "sintel": partial(sintel.sources, frame_list=frame_list),
        "folder": partial(folder.sources, color_space=color_space),
    }
    if found := readers[dataset](root, split):
        return found
    raise InputError(f"{root}: no {split} frames in the layout of the {dataset} data set")
