"""A folder of results, with a record of the input that they came from."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pointops import InputError, io
from pointops.io import atomic, encode_png
from pointops.models.base.outputs import OutputFolder, digest_of, read_json
from pointops.models.cli import inputs
from pointops.models.cli.encoding import encode_array, encode_colors
from pointops.models.display import pictures
from pointops.models.display.pictures import COLORS, LAYERS
from pointops.models.networks.base import Network
from pointops.models.networks.registry import SHIPPED
from pointops.models.pipeline.result import Decomposition


class Format(StrEnum):
    png = "png"
    npy = "npy"
    ply = "ply"


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The options that say what to write."""

    format: Format | None
    layers: list[str] | None
    overwrite: bool

    def __post_init__(self) -> None:
        if odd := set(self.layers or ()) - {*LAYERS, "overview"}:
            raise InputError(f"--layers takes {', '.join(LAYERS)} and overview; got {min(odd)!r}")


_RECORD, _OVERVIEW = "result.json", "overview.png"
_SUFFIXES = "|".join([*Format, "mtl", *(suffix[1:] for suffix in io.CLOUD_SUFFIXES)])
_ATTACHMENT = r"_\d+\.[a-z0-9]{1,5}"  # a mesh's textures and buffers
_NAMES = rf"({'|'.join(LAYERS)})(\.({_SUFFIXES})|{_ATTACHMENT})|overview\.png"
# These have no room for normals and linear values, so they get PLY files; a PCD also its own.
_OWN_FORMATS = {".bin": ["ply"], ".pcd": ["pcd", "ply"]}


class ResultFolder:
    """Without `overwrite`, it replaces only unchanged results of the same input."""

    def __init__(
        self,
        folder: Path,
        source: Path,
        settings: inputs.Settings,
        wanted: Wanted,
        network: Network,
        first_frame: Path | None = None,
    ) -> None:
        """`first_frame` is that of a sequence, which sets its scales."""
        self.folder, self._overwrite, kind = folder, wanted.overwrite, wanted.format
        self._is_huge, is_cloud = inputs.is_huge(source), inputs.is_cloud(source)
        self._format = kind or (Format.ply if is_cloud else Format.png)
        if is_cloud and self._format is Format.png:
            raise InputError(f"{source} is a cloud, so its --format is ply or npy")
        if network.needs_depth or self._format is Format.ply:  # those need positions
            inputs.require_geometry(source, settings)
        has_directions = network.needs_depth and self._format is not Format.ply
        layers = LAYERS if has_directions else COLORS
        suffix = source.suffix.lower()
        formats = (
            _OWN_FORMATS.get(suffix, [suffix[1:]]) if is_cloud and not kind else [self._format]
        )
        self.names = [f"{layer}.{format}" for format in formats for layer in layers]
        self.names += [] if is_cloud else [_OVERVIEW]
        if wanted.layers is not None:
            if lacking := set(wanted.layers) - {Path(name).stem for name in self.names}:
                raise InputError(f"{source}: this model and format have no {min(lacking)} file")
            self.names = [name for name in self.names if Path(name).stem in wanted.layers]
        files: dict[str, Any] = {
            "depth": settings.depth,
            "intrinsics": settings.intrinsics,
            "model": SHIPPED.get(settings.model, settings.model),
        }
        files = {key: path for key, path in files.items() if path and os.path.isfile(path)}
        attached = io.files_of_scan(source)
        self._outputs = OutputFolder(
            folder, _RECORD, _NAMES, self._of_format_1, [source, *attached, *files.values()]
        )
        digests = {
            key: (_remembered_digest if key == "model" else digest_of)(path)
            for key, path in files.items()
        }
        estimator = settings.depth_model if settings.estimate_depth else None
        chosen = dataclasses.asdict(dataclasses.replace(settings, device=None, depth=None))
        if not settings.up:  # as in records from before it was an option
            del chosen["up"]
        if first_frame:
            chosen["first_frame"] = first_frame.name
        self._description = {
            "input": source.name,
            "sha256": [
                digest_of(source),
                digests.pop("depth", estimator),
                *map(digest_of, attached),
            ],
            "settings": chosen | digests,
            "files": self.names,
        }

    def is_finished(self) -> bool:
        earlier, expected = self._earlier(), self._description | {"finished": True}
        return (
            all(earlier.get(key) == value for key, value in expected.items())
            and all((self.folder / name).is_file() for name in earlier.get("written") or self.names)
            and not self._outputs.has_leftovers()
        )

    def require_free(self, more: Iterable[str] = ()) -> set[str]:
        """Returns the files to remove: another input's. The same one's in other formats stay."""
        earlier, outdated, names = self._earlier(), set(), {*self.names, *more}
        if earlier and earlier["sha256"] != self._description["sha256"]:
            if not self._overwrite:
                raise InputError(
                    f"{self.folder} holds the result of another input ({earlier['input']!r} as it "
                    "was then); choose another --out, or add --overwrite"
                )
            outdated = self._outputs.own_files().keys() - {*names, _RECORD}
        self._outputs.require_own([*names, *outdated], even_if_changed=self._overwrite)
        return outdated

    def scratch(self) -> dict[str, Any]:
        """The argument that keeps a huge cloud's results on this folder's disk."""
        if not self._is_huge:
            return {}
        self.folder.mkdir(parents=True, exist_ok=True)
        return {"spill_to": self.folder}

    def write(
        self, result: Decomposition, data: inputs.Data, whites: Mapping[str, float] = {}
    ) -> None:
        """`whites` are the values of albedo and shading that pictures show as white."""
        shown = {}
        if _OVERVIEW in self.names:
            shown = pictures.of_decomposition(result, whites=whites) | {
                "image": inputs.picture_of(data)
            }
        elif self._format is Format.png:
            shown = pictures.of_decomposition(
                result, [Path(name).stem for name in self.names], whites
            )
        with ThreadPoolExecutor(torch.get_num_threads() if shown else 1) as encoders:
            encoded = encoders.map(partial(self._encode, result, data, shown, whites), self.names)
            files = {name: content for own in encoded for name, content in own.items()}
        with self._outputs.locked():  # another command may have written since the first check
            self._outputs.write(files, self.require_free(files), self._description)

    def _encode(
        self,
        result: Decomposition,
        data: inputs.Data,
        shown: dict[str, np.ndarray],
        whites: Mapping[str, float],
        name: str,
    ) -> dict[str, atomic.Content]:
        layer = Path(name).stem
        if name == _OVERVIEW:
            return {name: encode_png(pictures.overview(result, shown))}
        if self._format is Format.png:
            return {name: encode_png(shown[layer])}
        values = getattr(result, layer).numpy()
        if self._format is Format.npy:
            return {name: encode_array(values)}
        white = whites.get(layer) or pictures.white_level(values)
        return encode_colors(name, data, result, values, white, is_light=layer == "shading")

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


def _remembered_digest(path: str | os.PathLike[str]) -> str:
    """Every frame of a sequence has the same model."""
    status = os.stat(path)
    return _digest_at(os.fspath(path), status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(8)
def _digest_at(path: str, *state: int) -> str:
    return digest_of(path)
