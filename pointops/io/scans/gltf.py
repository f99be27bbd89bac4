"""The coloured surfaces of a glTF 2.0 scene, in its own coordinates and at rest."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointops.errors import InputError
from pointops.io.faults import check_point_count
from pointops.io.scans.file import Files, Paint, ScanFile
from pointops.io.scans.gltf_document import Document
from pointops.io.scans.meshes import (
    Points,
    checked,
    mesh_file,
    position_type,
    unit,
    vertex_normals,
)
from pointops.io.scans.splats import rotation_axes
from pointops.io.scans.texels import Triangles, Wrap
from pointops.io.scans.textures import Texture

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_MOST_CORNERS = 100_000_000  # with every instance written out
Json = dict[str, Any]


def attachments(path: Path) -> list[Path]:
    with _declining_damage():
        return Document(path).files()


def read(path: Path, color_space: str | None) -> ScanFile:
    with _declining_damage():
        document = Document(path)
        uses, colored, count = _surfaces(document)
        textures = {
            index: _texture(document, index, own, color_space) for index, own in uses.items()
        }
        uses.clear()
        document.rewritten(path.name, {}, {})  # finds any damage now, and not after the work
    groups = [texture.points() for texture in textures.values()]
    groups += [Points(*map(np.concatenate, zip(*own, strict=True))) for own in colored.values()]

    def encode(name: str, paints: list[Paint]) -> Files:
        images = {
            index: (texture.suffix, texture.baked(paint))
            for (index, texture), paint in zip(textures.items(), paints, strict=False)
        }
        colors = {}
        for index, paint in zip(colored, paints[len(textures) :], strict=True):
            colors[index] = values = document.accessor(index).astype(np.float32)
            values[:, :3] = paint.levels(slice(None)).reshape(-1, len(values), 3).mean(0)
        return document.rewritten(name, images, colors)

    return mesh_file(path, count, groups, encode, "y")


@contextlib.contextmanager
def _declining_damage() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:
        raise InputError("damaged, or not a glTF file") from error


def _surfaces(
    document: Document,
) -> tuple[dict[int, list[Triangles]], dict[int, list[Points]], int]:
    """The triangles of each image, the vertices of each accessor of colours, and how many faces."""
    uses: dict[int, list[Triangles]] = defaultdict(list)
    colored: dict[int, list[Points]] = defaultdict(list)
    scene, count = document.json, 0
    placed = [
        (primitive, transform)
        for mesh, transform in _instances(scene)
        for primitive in scene["meshes"][mesh]["primitives"]
    ]
    lists = (x.get("indices", x["attributes"]["POSITION"]) for x, _ in placed)
    if sum(scene["accessors"][index]["count"] for index in lists) > _MOST_CORNERS:
        raise InputError(f"its scene has more than the limit of {_MOST_CORNERS:,} corners")
    for primitive, transform in placed:
        attributes = primitive["attributes"]
        xyz, faces, normals = _geometry(document, primitive, transform)
        count += len(faces)
        if len(faces) and (reference := _color_texture(scene, primitive)):
            texture = scene["textures"][reference["index"]]
            sampler = scene["samplers"][texture["sampler"]] if "sampler" in texture else {}
            wrap_s, wrap_t = (Wrap(sampler.get(x, Wrap.REPEAT.value)) for x in ("wrapS", "wrapT"))
            uv = _coordinates(document, attributes, reference)[faces]
            uses[_image_of(texture)].append(
                Triangles(xyz[faces], normals[faces], uv, (wrap_s, wrap_t))
            )
        elif "COLOR_0" in attributes:
            linear = document.accessor(attributes["COLOR_0"])[:, :3].astype(np.float32)
            colored[attributes["COLOR_0"]].append(Points(xyz, normals, linear.reshape(xyz.shape)))
    return uses, colored, count


def _instances(scene: Json) -> Iterator[tuple[int, np.ndarray]]:
    """Each mesh that the scene shows, with its transform. The nodes form trees."""
    nodes = scene.get("nodes", [])
    roots = scene["scenes"][scene.get("scene", 0)].get("nodes", []) if scene.get("scenes") else []
    waiting, seen = [(root, np.eye(4)) for root in reversed(roots)], set()
    while waiting:
        index, parent = waiting.pop()
        if index in seen:
            raise InputError("damaged: a node has two parents")
        seen.add(index)
        node, own = nodes[index], np.eye(4)
        x, y, z, w = np.divide(turn := node.get("rotation", [0, 0, 0, 1]), np.linalg.norm(turn))
        own[:3, :3] = np.transpose(rotation_axes(w, x, y, z)) * node.get("scale", 1)
        own[:3, 3] = node.get("translation", 0)
        transform = parent @ (np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else own)
        waiting += [(child, transform) for child in reversed(node.get("children", []))]
        if "mesh" in node:
            yield node["mesh"], transform


def _geometry(
    document: Document, primitive: Json, transform: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    attributes, linear = primitive["attributes"], transform[:3, :3]
    xyz = document.accessor(attributes["POSITION"]) @ linear.T + transform[:3, 3]
    check_point_count(len(xyz), room_for=len(xyz))
    order = np.arange(len(xyz))
    if "indices" in primitive:
        order = checked(document.accessor(primitive["indices"])[:, 0], len(xyz))
    faces = _faces(order, primitive.get("mode", _TRIANGLES))
    is_mirrored = np.linalg.det(linear) < 0
    if "NORMAL" in attributes:
        normals = unit(document.accessor(attributes["NORMAL"]) @ np.linalg.pinv(linear))
    else:
        normals = vertex_normals(xyz, faces[:, ::-1] if is_mirrored else faces)
    return xyz.astype(position_type(xyz)), faces, normals.reshape(xyz.shape)


def _faces(order: np.ndarray, mode: int) -> np.ndarray:
    """Points and lines have none."""
    if mode == _TRIANGLES:
        return order[: len(order) // 3 * 3].reshape(-1, 3)
    i = np.arange(max(len(order) - 2, 0) if mode in (_STRIP, _FAN) else 0)
    corners = [i, i + 1 + i % 2, i + 2 - i % 2] if mode == _STRIP else [i + 1, i + 2, 0 * i]
    return order[np.stack(corners, 1)]


def _color_texture(scene: Json, primitive: Json) -> Json | None:
    """Some exporters keep a scan's photo as emission, so that it shows unlit."""
    material = scene["materials"][primitive["material"]] if "material" in primitive else {}
    glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    base = material.get("pbrMetallicRoughness", {})
    is_black = not any(base.get("baseColorFactor", [1])[:3])
    emission = material.get("emissiveTexture") if is_black else None
    return emission or base.get("baseColorTexture") or glossy.get("diffuseTexture")


def _image_of(texture: Json) -> int:
    """A viewer would prefer an extension's image, which we could not replace."""
    if any("source" in extension for extension in texture.get("extensions", {}).values()):
        names = ", ".join(texture["extensions"])[:60]
        raise InputError(f"{names} is unsupported; export it with PNG or JPEG textures")
    return texture["source"]


def _coordinates(document: Document, attributes: Json, reference: Json) -> np.ndarray:
    change = reference.get("extensions", {}).get("KHR_texture_transform", {})
    number = change.get("texCoord", reference.get("texCoord", 0))
    uv = document.accessor(attributes[f"TEXCOORD_{number}"]) * np.array(change.get("scale", [1, 1]))
    cosine, sine = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
    return uv @ [[cosine, -sine], [sine, cosine]] + change.get("offset", 0)


def _texture(
    document: Document, index: int, uses: list[Triangles], color_space: str | None
) -> Texture:
    with tempfile.NamedTemporaryFile() as file:  # the decoders take files
        file.write(document.image(index))
        file.flush()
        try:
            return Texture(Path(file.name), uses, color_space)
        except InputError as error:
            raise InputError(str(error).replace(file.name, f"its image {index}")) from error
