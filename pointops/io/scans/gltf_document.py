"""A glTF 2.0 document with its binary data, from a .gltf or a .glb file, and back."""

import base64
import copy
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from pointops.errors import InputError
from pointops.io.scans import attachments
from pointops.io.scans.file import Files

_MAGIC, _JSON, _BINARY = b"glTF", b"JSON", b"BIN\0"
_HEADER, _CHUNK = struct.Struct("<4sII"), struct.Struct("<I4s")
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_FLOAT = 5126
_PACKED = ("draco", "meshopt")  # in the names of extensions that compress geometry


class Document:
    """Anything may be wrong in `json`, so its users catch every error."""

    def __init__(self, path: Path) -> None:
        self._folder, content = path.parent, memoryview(path.read_bytes())
        self._is_binary, chunks = content[:4] == _MAGIC, {_JSON: content}
        if self._is_binary:
            _, version, _ = _HEADER.unpack_from(content)
            if version != 2:
                raise InputError(f"glTF {version} is unsupported; convert it to glTF 2")
            chunks, start = {}, _HEADER.size
            while start < len(content) and len(chunks) < 2:
                length, kind = _CHUNK.unpack_from(content, start)
                start += _CHUNK.size + length
                chunks[kind] = content[start - length : start]
        self.json: dict[str, Any] = json.loads(bytes(chunks[_JSON]))
        if not str(self.json["asset"]["version"]).startswith("2"):
            raise InputError("glTF 1 is unsupported; convert it to glTF 2")
        for name in self.json.get("extensionsRequired", []):
            if any(word in name for word in _PACKED):
                raise InputError(f"{name[:60]} is unsupported; export it without compression")
        self._chunk = chunks.get(_BINARY, memoryview(b""))
        self._buffers: dict[int, memoryview] = {}

    def files(self) -> list[Path]:
        uris = (x.get("uri") for kind in ("buffers", "images") for x in self.json.get(kind, []))
        paths = (attachments.find(self._folder, unquote(x)) for x in uris if x and x[:5] != "data:")
        return list(dict.fromkeys(filter(None, paths)))

    def image(self, index: int) -> memoryview:
        image = self.json["images"][index]
        return self._fetch(image["uri"]) if "uri" in image else self._view(image["bufferView"])

    def accessor(self, index: int) -> np.ndarray:
        """(count, width), with normalised integers as floats."""
        accessor = self.json["accessors"][index]
        width, kind = _WIDTHS[accessor["type"]], accessor["componentType"]
        values = self._rows(accessor, accessor["count"], width, kind)
        if sparse := accessor.get("sparse"):
            rows = self._rows(
                sparse["indices"], sparse["count"], 1, sparse["indices"]["componentType"]
            )
            values = values.copy()
            values[rows[:, 0]] = self._rows(sparse["values"], sparse["count"], width, kind)
        if accessor.get("normalized"):
            return (values / np.float32(np.iinfo(values.dtype).max)).clip(-1)
        return values

    def _rows(self, source: dict[str, Any], count: int, width: int, kind: int) -> np.ndarray:
        dtype, view = np.dtype(_COMPONENTS[kind]), source["bufferView"]
        stride = self.json["bufferViews"][view].get("byteStride", width * dtype.itemsize)
        if stride < width * dtype.itemsize or count < 0 or source.get("byteOffset", 0) < 0:
            raise ValueError("overlapping rows")
        steps = (stride, dtype.itemsize)
        return np.ndarray(
            (count, width), dtype, self._view(view), source.get("byteOffset", 0), steps
        )

    def _view(self, index: int) -> memoryview:
        view = self.json["bufferViews"][index]
        if view["buffer"] not in self._buffers:
            uri = self.json["buffers"][view["buffer"]].get("uri")
            self._buffers[view["buffer"]] = self._chunk if uri is None else self._fetch(uri)
        start = view.get("byteOffset", 0)
        content = self._buffers[view["buffer"]][start : start + view["byteLength"]]
        if len(content) != view["byteLength"]:
            raise InputError("cut short")
        return content

    def _fetch(self, uri: str) -> memoryview:
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        return memoryview(attachments.require(self._folder, unquote(uri)).read_bytes())

    def rewritten(
        self, name: str, images: dict[int, tuple[str, bytes]], colors: dict[int, np.ndarray]
    ) -> Files:
        """With new images, as a suffix and a file, and new values for accessors of colours.

        Every index stays. All views go into one buffer, and images stay where they were kept.
        """
        document: dict[str, Any] = copy.deepcopy(self.json)
        views = document.setdefault("bufferViews", [])
        contents: list[bytes | memoryview] = [self._view(index) for index in range(len(views))]
        files: Files = {}
        for index, values in colors.items():
            accessor = document["accessors"][index]
            for key in ("byteOffset", "normalized", "sparse", "min", "max"):
                accessor.pop(key, None)
            accessor.update(bufferView=len(views), componentType=_FLOAT)
            views.append({})
            contents.append(values.astype("<f4").tobytes())
        for index, image in enumerate(document.get("images", [])):
            uri = image.get("uri")
            is_file = uri is not None and not uri.startswith("data:")
            if index in images:
                suffix, content = images[index]
                image["mimeType"] = "image/jpeg" if suffix == ".jpg" else "image/png"
                if uri is None:
                    contents[image["bufferView"]] = content
                elif not is_file:
                    image["uri"] = _data_uri(image["mimeType"], content)
            elif is_file and (path := attachments.find(self._folder, unquote(uri))):
                suffix, content = path.suffix, path.read_bytes()
            else:
                continue
            if is_file:
                image["uri"] = attachments.name_for(name, index + 1, suffix)
                files[image["uri"]] = content
        data = bytearray()
        for view, piece in zip(views, contents, strict=True):
            view.update(buffer=0, byteOffset=len(data), byteLength=len(piece))
            data += piece
            data += bytes(-len(data) % 4)
        return files | self._packed(name, document, data)

    def _packed(self, name: str, document: dict[str, Any], data: bytearray) -> Files:
        files: Files = {}
        buffer = document["buffers"][0] | {"byteLength": len(data)}
        uri = buffer.pop("uri", "")
        if not self._is_binary and uri.startswith("data:"):
            buffer["uri"] = _data_uri("application/octet-stream", data)
        elif not self._is_binary:
            buffer["uri"] = attachments.name_for(name, 0, ".bin")
            files[buffer["uri"]] = data
        text = json.dumps(document | {"buffers": [buffer]}).encode()
        if not self._is_binary:
            return files | {name: text}
        text += b" " * (-len(text) % 4)
        length = _HEADER.size + 2 * _CHUNK.size + len(text) + len(data)
        if length >= 1 << 32:
            raise InputError(f"{name} would pass GLB's limit of 4 GiB")
        headers = _HEADER.pack(_MAGIC, 2, length) + _CHUNK.pack(len(text), _JSON)
        return {name: [headers, text, _CHUNK.pack(len(data), _BINARY), data]}


def _data_uri(kind: str, content: bytes | bytearray) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
