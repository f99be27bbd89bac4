"""Where a scene is seen from."""

from typing import NamedTuple

import numpy as np

from pointops.models.data.darkroom.numbers import unit
from pointops.models.data.render.shapes import rotation
from pointops.models.data.world.sampling import column
from pointops.models.data.world.scenery.parts import Place, Viewpoint
from pointops.models.data.world.transport.geometry import Geometry

_CANDIDATES, _MOST_CANDIDATES = 3, 40
_PREVIEW = (18, 24)
_CENTER = np.zeros((1, 2))


class Pinhole(NamedTuple):
    size: tuple[int, int]  # height and width
    intrinsics: np.ndarray
    pose: np.ndarray  # from the camera's frame, where y is down, to the scene's

    def rays(self, in_pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Origins, and directions with a depth of 1, for (S, 2) offsets within each pixel."""
        rows, columns = np.indices(self.size).reshape(2, 1, -1)
        u, v = (columns + in_pixel[:, :1]).ravel(), (rows + in_pixel[:, 1:]).ravel()
        to_scene = self.pose[:3, :3] @ np.linalg.inv(self.intrinsics)
        directions = (to_scene @ np.stack([u, v, np.ones_like(u)])).astype(np.float32)
        return column(self.pose[:3, 3]).repeat(len(u), 1), directions

    def depth(self, geometry: Geometry) -> np.ndarray:
        hits = geometry.cast(*self.rays(_CENTER))
        depth = np.zeros(self.size, np.float32)
        depth.flat[hits.rays] = hits.distances
        return depth


def choose_cameras(
    scene: Place,
    geometry: Geometry,
    height: int,
    width: int,
    count: int,
    nearby: bool,
    rng: np.random.Generator,
) -> list[Pinhole]:
    first = _good_viewpoint(scene, geometry, rng)
    others = [
        _nudged(first, rng) if nearby else _good_viewpoint(scene, geometry, rng)
        for _ in range(count - 1)
    ]
    return [_camera(viewpoint, height, width) for viewpoint in (first, *others)]


def _camera(viewpoint: Viewpoint, height: int, width: int) -> Pinhole:
    forward = unit(viewpoint.target - viewpoint.eye)
    right = unit(np.cross(forward, [0, 1, 0]))
    pose = np.eye(4)
    upright = np.stack([right, np.cross(forward, right), forward], 1)
    pose[:3, :3], pose[:3, 3] = upright @ rotation(0, 0, viewpoint.roll), viewpoint.eye
    focal = viewpoint.focal_length * min(height, 0.75 * width)
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    return Pinhole((height, width), intrinsics, pose)


def _good_viewpoint(scene: Place, geometry: Geometry, rng: np.random.Generator) -> Viewpoint:
    """The most varied of a few, among those that are not pressed against something."""
    scored = []
    for _ in range(_MOST_CANDIDATES):
        viewpoint = scene.viewpoint(rng)
        hits = geometry.cast(*_camera(viewpoint, *_PREVIEW).rays(_CENTER))
        is_near = hits.distances < 0.3 * np.linalg.norm(viewpoint.target - viewpoint.eye)
        is_clear = len(hits.rays) > 0 and is_near.mean() < 0.1
        shares = np.unique(hits.parts, return_counts=True)[1] / np.prod(_PREVIEW)
        scored.append((is_clear, -(shares * np.log(shares)).sum(), viewpoint))
        if sum(is_clear for is_clear, *_ in scored) == _CANDIDATES:
            break
    return max(scored, key=lambda entry: entry[:2])[2]


def _nudged(viewpoint: Viewpoint, rng: np.random.Generator) -> Viewpoint:
    """As far as a hand-held camera moves within a few frames."""
    step = 0.015 * np.linalg.norm(viewpoint.target - viewpoint.eye)
    eye, target = rng.normal(viewpoint.eye, step), rng.normal(viewpoint.target, 2 * step)
    return viewpoint._replace(eye=eye, target=target, roll=rng.normal(viewpoint.roll, 0.015))
