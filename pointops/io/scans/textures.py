"""A texture as points on its mesh, and new colours of those points as a texture.

A texel that the mesh shows in several places gets the mean change. One that it does not show takes
after the nearest that it does, so that filtering brings no seam to a chart's border.
"""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch

from pointops.color import decode_srgb
from pointops.errors import InputError
from pointops.io.pixels import read_pixels
from pointops.io.scans.file import Paint, levels_of, parts_of
from pointops.io.scans.meshes import Points
from pointops.io.scans.texels import Triangles, cost_of, middles, rasterized

_MOST_USES = 2  # of each texel, on average; a texture that repeats more is sampled more coarsely
_FEW_TEXELS = 1 << 20
_FARTHEST_UV = 1e4
_DARK = np.float32(0.002)  # keeps the change of a black texel finite
_PADDING = 48  # levels of 255; a texel outside a chart that differs more is background
_BAND = 1 << 18  # texels
_JPEG = b"\xff\xd8"


class Texture:
    def __init__(self, path: Path, uses: list[Triangles], color_space: str | None) -> None:
        values, is_radiance, _ = read_pixels(path)
        with open(path, "rb") as file:
            self.suffix = ".jpg" if file.read(len(_JPEG)) == _JPEG else ".png"
        if values.dtype not in (np.uint8, np.uint16):
            values = levels_of(np.nan_to_num(values.astype("f4")), is_radiance, 65535).astype("u2")
        self._is_srgb = color_space != "linear"
        self._alpha = values[..., -1] if values.shape[2] in (2, 4) else None
        rgb = values[..., :3] if values.shape[2] > 2 else np.repeat(values[..., :1], 3, 2)
        self._rgb, self._full = np.ascontiguousarray(rgb), np.iinfo(values.dtype).max
        self._uses = [_usable(triangles) for triangles in uses]
        self._size = self._sampled_size()

    def _sampled_size(self) -> tuple[int, int]:
        height, width = self._rgb.shape[:2]
        most = _MOST_USES * max(width * height, _FEW_TEXELS) + sum(len(x.uv) for x in self._uses)
        while sum(cost_of(triangles, (width, height)) for triangles in self._uses) > most:
            if width == height == 1:
                raise InputError("a texture repeats too often to be baked")
            width, height = (width + 1) // 2, (height + 1) // 2
        return width, height

    def points(self) -> Points:
        """It must be called once, before `baked`."""
        width, height = self._size
        self._small = cv2.resize(self._rgb, self._size, interpolation=cv2.INTER_AREA).reshape(-1, 3)
        self._is_shown = np.zeros(width * height, bool)
        batches = []

        def add(texels: np.ndarray, rows: np.ndarray) -> None:
            self._is_shown[texels] = True
            linear = self._linear(self._small.take(texels, 0))
            batches.append((texels, rows[:, :3].copy(), _halved(rows[:, 3:]), _halved(linear)))

        for triangles in self._uses:
            for batch in rasterized(triangles, self._size):
                add(*batch)
        while self._uses:
            texels, rows = middles(self._uses.pop(), self._size)
            is_new = ~self._is_shown[texels]
            add(texels[is_new], rows[is_new])
        self._texels, *columns = map(np.concatenate, zip(*batches, strict=True))
        return Points(*columns)

    def baked(self, paint: Paint) -> bytes:
        """The image file."""
        height, width = self._rgb.shape[:2]
        changes, is_resized = self._changes(paint), self._size != (width, height)
        if is_resized:
            changes = cv2.resize(changes.take(self._nearest, 0), (width, height))
        image, rows = np.empty_like(self._rgb), _BAND // width + 1
        for band in (slice(top, top + rows) for top in range(0, height, rows)):
            linear = changes[band] if is_resized else changes.take(self._nearest[band], 0)
            if not paint.is_light:
                linear = linear * (self._linear(self._padded(band)) + _DARK) - _DARK
            image[band] = levels_of(linear, self._is_srgb, self._full)
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        image = image if self._alpha is None else np.dstack([image, self._alpha])
        options = [cv2.IMWRITE_JPEG_QUALITY, 95] if self.suffix == ".jpg" else []
        return cv2.imencode(self.suffix, image, options)[1].tobytes()

    def _changes(self, paint: Paint) -> np.ndarray:
        """For each texel that is shown, in order, a factor on its colour, or else the light."""
        ranks = self._nearest.reshape(-1)
        sums, uses = torch.zeros((len(self._shown_colors), 3)), torch.zeros(len(self._shown_colors))
        for part in parts_of(paint.linear):
            values = paint.linear[part] / np.float32(paint.white)
            if not paint.is_light:
                values = (values + _DARK) / (
                    self._linear(self._small.take(self._texels[part], 0)) + _DARK
                )
            own = torch.from_numpy(ranks.take(self._texels[part])).long()
            sums.index_add_(0, own, torch.from_numpy(values))
            uses.index_add_(0, own, torch.ones(len(own)))
        return sums.div_(uses[:, None]).numpy()

    @cached_property
    def _nearest(self) -> np.ndarray:
        """Each texel's nearest one that is shown, by its rank among those."""
        is_hidden = (~self._is_shown).view(np.uint8).reshape(self._size[::-1])
        _, labels = cv2.distanceTransformWithLabels(
            is_hidden, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        return np.subtract(labels, 1, out=labels)

    @cached_property
    def _shown_colors(self) -> np.ndarray:
        return self._small.compress(self._is_shown, 0)

    def _padded(self, band: slice) -> np.ndarray:
        """The stored colours. Outside the charts, those that continue a chart's pattern stay."""
        own = self._rgb[band]
        if self._rgb.shape[1::-1] != self._size:
            return own
        nearest = self._shown_colors.take(self._nearest[band], 0)
        red, green, blue = cv2.split(cv2.absdiff(own, nearest))
        is_background = np.maximum(np.maximum(red, green), blue) > _PADDING * self._full // 255
        return cv2.copyTo(nearest, is_background.view(np.uint8), own.copy())

    def _linear(self, stored: np.ndarray) -> np.ndarray:
        is_quick = stored.dtype == np.uint8 and stored.size > 0
        return cv2.LUT(stored, self._table) if is_quick else self._table.take(stored)

    @cached_property
    def _table(self) -> np.ndarray:
        levels = torch.arange(self._full + 1) / self._full
        return (decode_srgb(levels) if self._is_srgb else levels).numpy()


def _halved(values: np.ndarray) -> np.ndarray:
    """As float16, which is enough for normals and colours. NumPy's conversion is slow."""
    return torch.from_numpy(values).half().contiguous().numpy()


def _usable(triangles: Triangles) -> Triangles:
    is_usable = (np.abs(triangles.uv) < _FARTHEST_UV).all((1, 2))
    is_usable &= np.isfinite(triangles.xyz).all((1, 2))
    if not is_usable.any():
        raise InputError("damaged: a material has no triangle with finite coordinates")
    xyz, normals, uv = (x if is_usable.all() else x[is_usable] for x in triangles[:3])
    return Triangles(xyz, normals, uv.astype(np.float64), triangles.wrap)
