"""Seeded clouds of the kinds that users have, in metres."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pointops.io import read_cloud

# Public files under $POINTOPS_DATA, and the columns of those that have no header.
FILES = {"kitti_000008.bin": 4, "scannet_scene0000_00.bin": 6, "open3d_fragment.pcd": None}


def generated(kind: str, count: int) -> np.ndarray:
    return KINDS[kind](np.random.default_rng(count), count).astype(np.float32)


def files() -> dict[str, Callable[[], np.ndarray]]:
    def reader(name: str) -> Callable[[], np.ndarray]:
        path = Path(os.environ["POINTOPS_DATA"], "clouds", name)
        return lambda: np.ascontiguousarray(read_cloud(path, FILES[name]).xyz, np.float32)

    return {name: reader(name) for name in FILES if os.environ.get("POINTOPS_DATA")}


def _terrain(rng: np.random.Generator, count: int) -> np.ndarray:
    """In random order, about 1 cm apart."""
    x, y, noise = rng.random((3, count), np.float32) * np.float32(0.01 * count**0.5)
    return np.stack(
        [x, y, 2 + np.sin(2 * x) * np.cos(y + x / 3) / 3 + noise / noise.max() / 500], 1
    )


def _lidar(rng: np.random.Generator, count: int) -> np.ndarray:
    """64 rings, on the ground and on walls at changing distances."""
    ring, step = np.divmod(np.arange(count), -(-count // 64))
    azimuth, elevation = 2 * np.pi * step / (step.max() + 1), np.radians(2 - 27 * ring / 64)
    wall = rng.uniform(5, 60, 41)[(azimuth * 40 / (2 * np.pi)).astype(int)]
    reach = np.minimum(wall, 1.7 / np.tan(-elevation).clip(1e-6)) + rng.normal(0, 0.02, count)
    return reach[:, None] * np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], 1)


def _duplicates(rng: np.random.Generator, count: int) -> np.ndarray:
    """Each point about 50 times."""
    return rng.choice(_terrain(rng, count // 50 + 1), count)


def _noise(rng: np.random.Generator, count: int) -> np.ndarray:
    """Heavy-tailed, so that the density varies by orders of magnitude."""
    return 0.1 * rng.standard_t(1.5, (count, 3))


KINDS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "terrain": _terrain,
    "lidar": _lidar,
    "volume": lambda rng, count: rng.random((count, 3)),
    "duplicates": _duplicates,
    "noise": _noise,
}
