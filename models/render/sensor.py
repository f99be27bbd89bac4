"""What a stereo depth sensor does to true depth."""

import cv2
import numpy as np


def measure(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds blotchy noise and steps in disparity, and holes (zeros) in patches and along edges."""
    seen = depth > 0
    median = np.median(depth[seen])
    disparity = median / np.where(seen, depth, np.inf)
    noise = rng.uniform(0.0005, 0.004)
    edges = np.abs(cv2.Laplacian(disparity, -1)) > 0.08
    disparity = disparity + noise * _blotches(depth.shape, 1 / 100, rng)
    step = noise * rng.uniform(0.2, 2)
    disparity = np.maximum(np.round(disparity / step), 1) * step
    holes = _blotches(depth.shape, 1 / 20, rng) > rng.uniform(1.8, 3.5)
    holes |= edges & (_blotches(depth.shape, 1 / 30, rng) > 0)
    return np.where(seen & ~holes, median / disparity, 0).astype(np.float32)


def _blotches(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit variance, with features of `size` image widths."""
    columns = round(1 / size)
    coarse = rng.normal(size=(max(columns * shape[0] // shape[1], 1), columns))
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
