"""A folder of results, with a record of the input that they came from."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointops import InputError
from pointops.io import atomic, encode_png
from pointops.models.base.outputs import OutputFolder, digest_of, read_json
from pointops.models.cli import inputs
from pointops.models.cli.encoding import encode_array, encode_layer
from pointops.models.display import pictures
from pointops.models.networks.base import Network
from pointops.models.networks.registry import SHIPPED
from pointops.models.pipeline.decomposition import Decomposition


class Format(StrEnum):
    png = "png"
    npy = "npy"
    ply = "ply"


_COLORS, _DIRECTIONS = ("albedo", "shading"), ("normals", "light")
_RECORD, _OVERVIEW = "result.json", "overview.png"
_NAMES = rf"({'|'.join(_COLORS + _DIRECTIONS)})\.({'|'.join(Format)})|overview\.png"


class ResultFolder:
    """Without `overwrite`, it replaces only unchanged results of the same input."""

    def __init__(
        self,
        folder: Path,
        source: Path,
        settings: inputs.Settings,
        kind: Format | None,
        network: Network,
        overwrite: bool,
    ) -> None:
        self.folder, self._settings, self._overwrite = folder, settings, overwrite
        self._is_huge, is_cloud = inputs.is_huge(source), inputs.is_cloud(source)
        self._format = kind or (Format.ply if is_cloud else Format.png)
        if is_cloud and self._format is Format.png:
            raise InputError(f"{source} is a cloud, so its --format is ply or npy")
        if network.needs_depth or self._format is Format.ply:  # those need positions
            inputs.require_geometry(source, settings)
        has_directions = network.needs_depth and self._format is not Format.ply
        layers = _COLORS + _DIRECTIONS if has_directions else _COLORS
        self.names = [f"{layer}.{self._format}" for layer in layers]
        self.names += [] if is_cloud else [_OVERVIEW]
        files: dict[str, Any] = {
            "depth": settings.depth,
            "intrinsics": settings.intrinsics,
            "model": SHIPPED.get(settings.model, settings.model),
        }
        files = {key: path for key, path in files.items() if path and os.path.isfile(path)}
        self._outputs = OutputFolder(
            folder, _RECORD, _NAMES, self._of_format_1, [source, *files.values()]
        )
        digests = {key: digest_of(path) for key, path in files.items()}
        estimator = settings.depth_model if settings.estimate_depth else None
        chosen = dataclasses.asdict(dataclasses.replace(settings, device=None, depth=None))
        self._description = {
            "input": source.name,
            "sha256": [digest_of(source), digests.pop("depth", estimator)],
            "settings": chosen | digests,
            "files": self.names,
        }

    def is_finished(self) -> bool:
        earlier, expected = self._earlier(), self._description | {"finished": True}
        return (
            all(earlier.get(key) == value for key, value in expected.items())
            and all((self.folder / name).is_file() for name in self.names)
            and not self._outputs.has_leftovers()
        )

    def require_free(self) -> set[str]:
        """Returns the files to remove: another input's. The same one's in other formats stay."""
        earlier, outdated = self._earlier(), set()
        if earlier and earlier["sha256"] != self._description["sha256"]:
            if not self._overwrite:
                raise InputError(
                    f"{self.folder} holds the result of another input ({earlier['input']!r} as it "
                    "was then); choose another --out, or add --overwrite"
                )
            outdated = self._outputs.own_files().keys() - {*self.names, _RECORD}
        self._outputs.require_own([*self.names, *outdated], even_if_changed=self._overwrite)
        return outdated

    def scratch(self) -> dict[str, Path]:
        """The argument that keeps a huge cloud's results on this folder's disk."""
        if not self._is_huge:
            return {}
        self.folder.mkdir(parents=True, exist_ok=True)
        return {"spill_to": self.folder}

    def write(self, result: Decomposition, data: inputs.Data) -> None:
        shown = {}
        if _OVERVIEW in self.names:
            image = inputs.picture_of(data, self._settings)
            shown = pictures.of_decomposition(result) | {"image": image}
        with ThreadPoolExecutor(torch.get_num_threads() if shown else 1) as encoders:
            encoded = encoders.map(partial(self._encode, result, shown), self.names)
            files = dict(zip(self.names, encoded, strict=True))
        with self._outputs.locked():  # another command may have written since the first check
            self._outputs.write(files, self.require_free(), self._description)

    def _encode(
        self, result: Decomposition, shown: dict[str, np.ndarray], name: str
    ) -> atomic.Content:
        if name == _OVERVIEW:
            return encode_png(pictures.overview(result, shown))
        if self._format is Format.png:
            return encode_png(shown[Path(name).stem])
        values = getattr(result, Path(name).stem).numpy()
        if self._format is Format.ply:
            return encode_layer(result, values, pictures.white_level(values))
        return encode_array(values)

    def _earlier(self) -> dict[str, Any]:
        record = read_json(self.folder / _RECORD)
        return record if record.keys() >= self._description.keys() else {}

    def _of_format_1(self) -> list[str]:
        """Its record has names, and no digests."""
        earlier = self._earlier()
        lists = [earlier.get("files"), earlier.get("older_files")]
        if not all(isinstance(names, list) for names in lists):
            return []
        return [_RECORD, *(str(name) for names in lists for name in names or [])]
