"""A folder of results, with a record of the input that they came from."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointops import InputError
from pointops.io import encode_png, write_atomically
from pointops.models import Decomposition, TLPNet
from pointops.models.cli.encoding import encode_array, encode_layer
from pointops.models.cli.inputs import (
    Data,
    Settings,
    is_cloud,
    is_huge,
    picture_of,
    require_geometry,
)
from pointops.models.cli.targets import refuse_to_replace
from pointops.models.display import pictures
from pointops.models.networks.checkpoint import SHIPPED, Model


class Format(StrEnum):
    png = "png"
    npy = "npy"
    ply = "ply"


_LAYERS = ("albedo", "shading", "normals", "light")
_RECORD, _OVERVIEW = "result.json", "overview.png"


class ResultFolder:
    """Only files that the record lists are ever replaced, and only for the same input."""

    def __init__(
        self, folder: Path, source: Path, settings: Settings, kind: Format | None, network: Model
    ) -> None:
        self.folder, self._settings = folder, settings
        self._is_huge = is_huge(source)
        self._format = kind or (Format.ply if is_cloud(source) else Format.png)
        if is_cloud(source) and self._format is Format.png:
            raise InputError(f"{source} is a cloud, so its --format is ply or npy")
        is_flat = isinstance(network, TLPNet)
        if not is_flat or self._format is Format.ply:  # those need positions
            require_geometry(source, settings)
        layers = _LAYERS[:2] if is_flat or self._format is Format.ply else _LAYERS
        self.names = [f"{layer}.{self._format}" for layer in layers]
        self.names += [_OVERVIEW] * (not is_cloud(source))
        files = {
            "depth": settings.depth,
            "intrinsics": settings.intrinsics,
            "model": SHIPPED.get(settings.model, settings.model),
        }
        files = {key: path for key, path in files.items() if path and os.path.isfile(path)}
        self._inputs = [source, *files.values()]
        digests = {key: _digest(path) for key, path in files.items()}
        estimator = settings.depth_model if settings.estimate_depth else None
        chosen = dataclasses.asdict(dataclasses.replace(settings, device=None, depth=None))
        self._record = {
            "input": source.name,
            "sha256": [_digest(source), digests.pop("depth", estimator)],
            "settings": chosen | digests,
            "files": self.names,
        }

    def is_finished(self) -> bool:
        earlier = self._earlier()
        return all(
            earlier.get(key) == value for key, value in (self._record | {"finished": True}).items()
        ) and all((self.folder / name).is_file() for name in self.names)

    def require_free(self, overwrite: bool) -> None:
        earlier = self._earlier()
        if earlier and not overwrite and earlier["sha256"] != self._record["sha256"]:
            raise InputError(
                f"{self.folder} holds the result of another input ({earlier['input']!r} as it was "
                "then); choose another --out, or add --overwrite"
            )
        owned = {*_owned(earlier), _RECORD} if earlier else set()
        for name in sorted({*self.names, _RECORD, *owned}):
            refuse_to_replace(self.folder / name, self._inputs)
            if name not in owned and os.path.lexists(self.folder / name):
                raise InputError(
                    f"{self.folder / name} is not an earlier result; choose another --out"
                )

    def scratch(self) -> dict[str, Path]:
        """The argument that keeps a huge cloud's results on this folder's disk."""
        if not self._is_huge:
            return {}
        self.folder.mkdir(parents=True, exist_ok=True)
        return {"spill_to": self.folder}

    def write(self, result: Decomposition, data: Data) -> None:
        """The record goes first, so that a killed run's files are known to be its own.

        The same input's files in other formats stay.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = self._earlier()
        others = _owned(earlier) - {*self.names}
        self._write_record(others, finished=False)
        shown = {}
        if _OVERVIEW in self.names:
            shown = pictures.of_decomposition(result) | {"image": picture_of(data, self._settings)}
        with ThreadPoolExecutor(torch.get_num_threads() if shown else 1) as encoders:
            encoded = encoders.map(partial(self._encode, result, shown), self.names)
            for name, content in zip(self.names, encoded, strict=True):
                write_atomically(self.folder / name, content)
        while others and earlier["sha256"] != self._record["sha256"]:
            (self.folder / others.pop()).unlink(missing_ok=True)
        self._write_record(others, finished=True)

    def _encode(
        self, result: Decomposition, shown: dict[str, np.ndarray], name: str
    ) -> bytes | Iterable[bytes | memoryview]:
        if name == _OVERVIEW:
            return encode_png(pictures.overview(result, shown))
        if self._format is Format.png:
            return encode_png(shown[Path(name).stem])
        values = getattr(result, Path(name).stem).numpy()
        if self._format is Format.ply:
            return encode_layer(result, values, pictures.white_level(values))
        return encode_array(values)

    def _earlier(self) -> dict[str, Any]:
        try:
            record = json.loads((self.folder / _RECORD).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        return record if isinstance(record, dict) and record.keys() >= self._record.keys() else {}

    def _write_record(self, others: set[str], finished: bool) -> None:
        record = self._record | {"older_files": sorted(others), "finished": finished}
        write_atomically(self.folder / _RECORD, json.dumps(record, indent=1).encode())


def _owned(record: dict[str, Any]) -> set[str]:
    listed = [*record.get("files", []), *record.get("older_files", [])]
    possible = {_OVERVIEW, *(f"{layer}.{kind}" for layer in _LAYERS for kind in Format)}
    return {name for name in possible if name in listed}


def _digest(path: Any) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
