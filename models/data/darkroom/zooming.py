"""A part of a traced view, at another size."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from pointops.models.data.darkroom.views import View


class Window(NamedTuple):
    rows: slice
    columns: slice
    size: tuple[int, int]  # the height and width that it is resized to

    def blended(self, picture: np.ndarray) -> np.ndarray:
        part = picture[self.rows, self.columns]
        if part.dtype == np.float16:
            part = torch.from_numpy(part).float().numpy()  # NumPy's conversion is slow
        return cv2.resize(part, self.size[::-1], interpolation=cv2.INTER_LINEAR)

    def picked(self, picture: np.ndarray) -> np.ndarray:
        part = picture[self.rows, self.columns]
        return cv2.resize(part, self.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def inside(self, mask: np.ndarray) -> np.ndarray:
        """The pixels that take nothing from outside the mask."""
        return self.blended(mask * np.uint8(255)) == 255


def zoomed(view: View, window: Window) -> View:
    (height, width), rows, columns = window.size, window.rows, window.columns
    intrinsics = view.intrinsics.copy()
    for axis, (part, length) in enumerate([(columns, width), (rows, height)]):
        intrinsics[axis, 2] += 0.5 - part.start
        intrinsics[axis] *= length / (part.stop - part.start)
        intrinsics[axis, 2] -= 0.5
    return view._replace(
        depth=window.picked(view.depth),
        intrinsics=intrinsics,
        normals=window.picked(view.normals),
        mask=window.inside(view.mask),
        albedo=window.blended(view.albedo),
        materials=np.stack([window.picked(rows) for rows in view.materials]),
        shading=np.stack([window.blended(light) for light in view.shading]),
        glow=np.stack([window.blended(light) for light in view.glow]),
    )
