"""8-bit sRGB pictures of frames and results, for people to look at."""

import functools
from collections.abc import Collection, Mapping, Sequence

import cv2
import numpy as np
import torch

from pointops import encode_srgb
from pointops.models.base.color import linear_array
from pointops.models.pipeline.result import Decomposition

COLORS = ("albedo", "shading")
LAYERS = (*COLORS, "normals", "light")
_LABEL_HEIGHT = 34
_GAP = 4
_BAND = 1 << 16


def of_decomposition(
    result: Decomposition, names: Collection[str] = LAYERS, whites: Mapping[str, float] = {}
) -> dict[str, np.ndarray]:
    """Of those layers that it has. A colour without its `whites` is exposed to fill the range."""
    shown = {}
    for name in LAYERS:
        if name not in names or (layer := getattr(result, name)) is None:
            continue
        values = layer.numpy()
        if name in COLORS:
            shown[name] = to_srgb(values, whites.get(name) or white_level(values))
        else:
            shown[name] = of_directions(values)
    return shown


def overview(result: Decomposition, shown: dict[str, np.ndarray]) -> np.ndarray:
    """A labelled sheet of a frame's pictures, with its depth if it has any."""
    if result.points is not None:
        shown = shown | {"depth": of_depth(result.points[..., 2].numpy(), result.valid.numpy())}
    order = ("image", "albedo", "shading", "depth", "normals", "light")
    return labelled_grid([(key, shown[key]) for key in order if key in shown], 3)


def of_linear(values: np.ndarray) -> np.ndarray:
    """Albedo and shading have no scale of their own, so they are exposed to fill the range."""
    return to_srgb(values, white_level(values))


def white_level(values: np.ndarray) -> float:
    some = values.reshape(-1, 3)[:: values.size // 50021 + 1]
    lit = some[some > 0] if (some > 0).any() else np.ones(1)
    return float(max(np.quantile(lit, 0.995) / 0.95, np.median(lit) / 0.45))


def to_srgb(linear: np.ndarray, white: float = 1) -> np.ndarray:
    """Looks values up in a fine table, a cache's worth at a time."""
    table, flat = _srgb_table(), linear.reshape(-1)
    picture, top = np.empty(flat.shape, np.uint8), len(table) - 1
    for start in range(0, len(flat), _BAND):
        steps = np.multiply(flat[start : start + _BAND], top / white, dtype=np.float32)
        steps = np.fmin(np.fmax(steps, 0, out=steps), top, out=steps) + 0.5
        table.take(steps.astype(np.int32), out=picture[start : start + _BAND], mode="clip")
    return picture.reshape(linear.shape)


@functools.cache
def _srgb_table() -> np.ndarray:
    levels = torch.linspace(0, 1, 1 << 16, dtype=torch.float64)
    return (255 * encode_srgb(levels) + 0.5).byte().numpy()


def of_directions(vectors: np.ndarray) -> np.ndarray:
    """As in a normal map: red is right, green is up, blue is toward the camera."""
    return (128 + vectors * np.array([127.5, -127.5, -127.5], np.float32)).astype(np.uint8)


def of_image(rgb: np.ndarray, is_srgb: bool) -> np.ndarray:
    if is_srgb and rgb.dtype == np.uint8:
        return rgb
    values = np.nan_to_num(linear_array(rgb, is_srgb=False))
    return (255 * values.clip(0, 1) + 0.5).astype(np.uint8) if is_srgb else of_linear(values)


def of_depth(depth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Near is bright, and holes are black."""
    nearness = 1 / np.where(valid, depth, np.inf).astype(np.float32)
    low, high = np.quantile(nearness[valid], [0.01, 0.99])
    level = ((nearness - low) / max(high - low, 1e-30)).clip(0, 1)
    colored = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return colored[..., ::-1] * valid[..., None]


def labelled_grid(
    panels: Sequence[tuple[str, np.ndarray]], columns: int, side: int = 640
) -> np.ndarray:
    """Labelled pictures, enough to fill whole rows, each scaled to a longer side of `side`."""
    resized = []
    for _, picture in panels:
        scale = side / max(picture.shape[:2])
        size = [max(round(scale * length), 1) for length in picture.shape[1::-1]]
        resized.append(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
    height, width = np.max([picture.shape[:2] for picture in resized], 0)
    cells = np.full(
        (len(panels), _LABEL_HEIGHT + height + _GAP, max(width, 120) + 2 * _GAP, 3), 255, np.uint8
    )
    for cell, (label, _), picture in zip(cells, panels, resized, strict=True):
        cell[_LABEL_HEIGHT:, _GAP:][: picture.shape[0], : picture.shape[1]] = picture
        origin = (2 * _GAP, _LABEL_HEIGHT - 9)
        cv2.putText(
            cell, label, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.8, (30, 30, 30), 1, cv2.LINE_AA
        )
    return np.vstack(
        [np.hstack(list(cells[i : i + columns])) for i in range(0, len(cells), columns)]
    )
