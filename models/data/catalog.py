"""The data sets by name. Their modules load when they are needed, as some take seconds."""

import importlib
from pathlib import Path
from typing import Any

from pointops import InputError
from pointops.models.data.example import DataOptions, Source, Split

ON_DISK = ("mit", "sintel", "shapenet", "folder")
GENERATED = ("renders", "world")
DATA_SETS = (*ON_DISK, *GENERATED)


def find_sources(dataset: str, split: Split, root: Path | None, **options: Any) -> list[Source]:
    """`options` are the other fields of `DataOptions`."""
    if dataset in ON_DISK and (root is None or not root.is_dir()):
        given = f"; {root} is none" if root else ""
        raise InputError(f"the {dataset} data set needs a data folder{given}")
    module = importlib.import_module(f"{__package__}.{dataset}")
    if found := module.sources(DataOptions(root or Path(), **options), split):
        return found
    raise InputError(f"{root}: no {split} frames in the layout of the {dataset} data set")
