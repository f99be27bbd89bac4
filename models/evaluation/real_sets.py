"""The sets of real scenes. A case is some photos, and the measures of their albedo."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pointops import InputError, io, is_measured
from pointops.models.base.color import linear_array, read_linear
from pointops.models.evaluation import real_measures as measures

_CLIPPED, _NOISY, _MARGIN = 250, 12, 5  # 8-bit levels to leave out, and a square around them
_LIT_STROKE, _SHADOW_STROKE = 255, 128
_MILLIMETRES = 1000


class Case(NamedTuple):
    name: str
    frames: list[io.FrameData]
    score: Callable[[list[np.ndarray]], dict[str, float | None]]  # of each frame's albedo
    truth: np.ndarray | None = None


class RealSet(NamedTuple):
    name: str
    readers: list[Callable[[], Case]]
    average: Callable[[list[float]], float]


def find_sets(root: Path) -> list[RealSet]:
    """In a folder, or up to two levels below it. A set's files tell which kind it is."""
    folders = [root, *sorted(root.glob("*/")), *sorted(root.glob("*/*/"))]
    if found := [one for folder in folders for one in _sets_in(folder)]:
        return found
    raise InputError(f"{root}: no set of real scenes in it; docs/evaluation.md has their layouts")


def images_of(frames: list[io.FrameData]) -> list[np.ndarray]:
    return [linear_array(frame.rgb, is_srgb=True) for frame in frames]


def _sets_in(folder: Path) -> Iterator[RealSet]:
    def cases(marker: str, read: Callable[..., Case], **more: bool) -> list[Callable[[], Case]]:
        return [partial(read, path.parent, **more) for path in sorted(folder.glob(f"*/{marker}"))]

    name = folder.resolve().name
    if readers := cases("albedo.png", _with_albedo):
        yield RealSet(name, readers, lambda values: np.exp(np.log(values).mean()))
    if readers := cases("image_1.png", _under_lights):
        yield RealSet(name, readers, np.mean)
    if readers := cases("strokes.png", _with_shadow, on_a_plane=True):
        yield RealSet(f"{name}, with depth", readers, np.median)
        yield RealSet(f"{name}, alone", cases("strokes.png", _with_shadow), np.median)
    if len(list(folder.glob("*.pose.txt"))) > 1:
        yield RealSet(name, [partial(_in_sequence, folder)], np.mean)


def _frame(image: Path, depth: Path | None = None, camera: str = "intrinsics.txt") -> io.FrameData:
    files = depth or image.with_name("depth.png"), image.with_name(camera)
    frame = io.read_frame(image, *(path if path.exists() else None for path in files))
    if frame.rgb.dtype != np.uint8:
        raise InputError(f"{image}: these measures are for 8-bit photos")
    return frame


def _levels(path: Path, frame: io.FrameData) -> np.ndarray:
    return _fitting(io.read_image(path).rgb, path, frame)[..., 0]


def _fitting(values: np.ndarray, path: Path, frame: io.FrameData) -> np.ndarray:
    if values.shape != frame.rgb.shape:
        raise InputError(f"{path} is not of its image's size")
    return values


def _with_albedo(folder: Path) -> Case:
    frame, path = _frame(folder / "image.png"), folder / "albedo.png"
    truth = _fitting(read_linear(path, is_srgb=True), path, frame)
    [image], mask = images_of([frame]), _levels(folder / "mask.png", frame) > 0

    def score(albedos: list[np.ndarray]) -> dict[str, float | None]:
        return {"albedo error": measures.albedo_error(albedos[0], image, truth, mask)}

    return Case(folder.name, [frame], score, truth)


def _under_lights(folder: Path) -> Case:
    paths = sorted(folder.glob("image_*.png"))
    frames = [_frame(path) for path in paths]
    stored = np.stack(
        [_fitting(x.rgb, path, frames[0]) for x, path in zip(frames, paths, strict=True)]
    )
    is_sound = ((stored.max(-1) < _CLIPPED) & (stored.mean(-1) > _NOISY)).all(0)
    mask = cv2.erode(is_sound.astype(np.uint8), np.ones((_MARGIN, _MARGIN))) > 0
    images = images_of(frames)

    def score(albedos: list[np.ndarray]) -> dict[str, float | None]:
        return {
            "light left": measures.light_left(albedos, images, mask),
            "texture kept": measures.texture_kept(albedos, images, mask),
        }

    return Case(folder.name, frames, score)


def _with_shadow(folder: Path, on_a_plane: bool = False) -> Case:
    """Such photos mostly show one flat surface, so a plane facing the camera serves as depth."""
    frame = _frame(folder / "image.jpg")
    [image], strokes = images_of([frame]), _levels(folder / "strokes.png", frame)
    frame = frame._replace(depth=np.ones(strokes.shape, np.float32) if on_a_plane else None)
    lit, shadowed = strokes == _LIT_STROKE, strokes == _SHADOW_STROKE
    if not (lit.any() and shadowed.any()):
        raise InputError(
            f"{folder}: strokes.png needs the levels {_LIT_STROKE} and {_SHADOW_STROKE}"
        )

    def score(albedos: list[np.ndarray]) -> dict[str, float | None]:
        return {"shadow left": measures.shadow_left(albedos[0], image, lit, shadowed)}

    return Case(folder.name, [frame], score)


def _in_sequence(folder: Path) -> Case:
    frames, views = [], []
    for path in sorted(folder.glob("*.pose.txt")):
        stem = path.name.removesuffix(".pose.txt")
        files = folder / f"{stem}.color.jpg", folder / f"{stem}.depth.png"
        frames.append(frame := _frame(*files, "camera-intrinsics.txt"))
        if frame.depth is None or frame.intrinsics is None:
            raise InputError(f"{path}: needs {files[1].name} and camera-intrinsics.txt beside it")
        with io.reading(path), io.declined_as("expected a 4x4 matrix"):
            pose = np.loadtxt(path).reshape(4, 4)
        metres = np.where(is_measured(frame.depth), frame.depth / _MILLIMETRES, 0)
        views.append(measures.Posed(metres, frame.intrinsics, pose))
    images = images_of(frames)
    return Case(folder.name, frames, lambda x: {"flicker": measures.flicker(x, images, views)})
