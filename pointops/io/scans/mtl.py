"""The material libraries of an OBJ file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointops.io.faults import declined_as
from pointops.io.scans import attachments
from pointops.io.scans.file import Files, bytes_of
from pointops.io.scans.texels import Wrap

_NUMBER = rb"[ \t]+[-+]?[\d.]+(?:[eE][-+]?\d+)?(?=[ \t])"
_OPTION = rb"[ \t]+-(?:(?:[ost]|mm)(?:%s){1,3}|[a-z]+[ \t]+\S+(?=[ \t]))" % _NUMBER
_MAP = re.compile(
    rb"(?im)^(?P<start>[ \t]*(?P<kind>map_\w+|bump|disp|decal|refl|norm)(?P<options>(?:%s)*)[ \t]+)"
    rb"(?P<name>\S[^\r\n]*)" % _OPTION
)
_MATERIAL = re.compile(rb"(?m)^[ \t]*newmtl[ \t]+([^\r\n#]*)")


class ColorMap(NamedTuple):
    path: Path
    options: bytes

    @property
    def wrap(self) -> tuple[Wrap, Wrap]:
        mode = Wrap.CLAMP if re.search(rb"-clamp\s+on", self.options) else Wrap.REPEAT
        return mode, mode

    def placed(self, uv: np.ndarray) -> np.ndarray:
        """Its scale and offset count from the image's bottom, and `uv` from its top."""
        (su, sv), (ou, ov) = self._pair(b"s", 1), self._pair(b"o", 0)
        return uv * [su, sv] + [ou, 1 - sv - ov]

    def _pair(self, option: bytes, default: float) -> list[float]:
        found = re.search(rb"-%s((?:%s)+)" % (option, _NUMBER), self.options + b" ")
        with declined_as("damaged material: a map's options are not numbers"):
            return [*map(float, found[1].split() if found else []), default, default][:2]


class Materials:
    def __init__(self, folder: Path, lines: list[bytes]) -> None:
        """Each of `lines` names one library, whose name may have spaces, or several."""
        self.missing: list[str] = []
        self._libraries: dict[Path, bytes] = {}
        for line in map(os.fsdecode, dict.fromkeys(line.strip() for line in lines)):
            is_one = attachments.find(folder, line.strip('"'))
            found = [is_one] if is_one else [attachments.find(folder, x) for x in line.split()]
            paths = [path for path in found if path and path.suffix.lower() == ".mtl"]
            self._libraries |= {path: path.read_bytes() for path in paths}
            self.missing += [line] * (not paths)
        self.text = b"\n".join(self._libraries.values())
        self._blocks = {
            name.strip(): (library.parent, block)
            for library, text in self._libraries.items()
            for name, block in zip(
                *(_MATERIAL.split(text)[start::2] for start in (1, 2)), strict=True
            )
        }

    def color_map(self, material: bytes) -> ColorMap | None:
        """Faces that name no material take the only one."""
        if not material and len(self._blocks) == 1:
            [material] = self._blocks
        folder, block = self._blocks.get(material, (Path(), b""))
        for line in _MAP.finditer(block):
            if line["kind"].lower() == b"map_kd":
                return ColorMap(attachments.require(folder, _name_in(line)), line["options"])
        return None

    def files(self) -> list[Path]:
        maps = (
            attachments.find(library.parent, _name_in(line))
            for library, text in self._libraries.items()
            for line in _MAP.finditer(text)
        )
        return [*self._libraries, *dict.fromkeys(filter(None, maps))]

    def copied(self, main: str, name: str, baked: Mapping[Path, tuple[str, bytes]]) -> Files:
        """One library with all the materials, and their maps: the `baked` ones, and copies."""
        files: Files = {}
        names = {}
        for number, path in enumerate(self.files()[len(self._libraries) :]):
            suffix, content = baked.get(path, (path.suffix, bytes_of(path)))
            names[path] = attachments.name_for(main, number, suffix)
            files[names[path]] = content

        def renamed(folder: Path, text: bytes) -> bytes:
            def line_for(line: re.Match[bytes]) -> bytes:
                path = attachments.find(folder, _name_in(line))
                return line["start"] + names[path].encode() if path else line[0]

            return _MAP.sub(line_for, text)

        texts = [renamed(library.parent, text) for library, text in self._libraries.items()]
        return files | ({name: b"\n".join(texts)} if texts else {})


def _name_in(line: re.Match[bytes]) -> str:
    return os.fsdecode(line["name"].strip().strip(b'"'))
