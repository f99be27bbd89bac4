"""What real devices do to true colour and depth. In depth, 0 is a hole."""

import cv2
import numpy as np

from pointops.models.data.darkroom.numbers import log_uniform


def vignette(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """An (H, W, 3) factor that darkens the corners, and may tint them."""
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    strength = rng.uniform(0, 0.25) + rng.normal(0, 0.015, 3)
    return np.exp(-(x * x + y * y)[..., None] * strength).astype(np.float32)


def photograph(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds photon noise, which is relatively stronger in the dark."""
    level = image.sum() / max(np.count_nonzero(image), 1)
    noise = log_uniform(rng, 0.003, 0.03) * np.sqrt(image * level)
    return np.maximum(image + noise * rng.standard_normal(image.shape, np.float32), 0)


def stereo(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ragged outlines, blotchy noise and steps in disparity, and holes in patches and at edges."""
    rows, columns = np.indices(depth.shape)
    wobble = rng.uniform(0, 0.008) * depth.shape[1]
    x, y = (axis + wobble * _blotches(depth.shape, 1 / 25, rng) for axis in (columns, rows))
    depth = cv2.remap(
        depth,
        x.astype(np.float32),
        y.astype(np.float32),
        cv2.INTER_NEAREST,
        None,
        cv2.BORDER_REFLECT,
    )
    seen = depth > 0
    median = np.median(depth[seen])
    disparity = median / np.where(seen, depth, np.inf)
    noise = rng.uniform(0.0005, 0.004)
    edges = np.abs(cv2.Laplacian(disparity, -1)) > 0.08
    disparity = disparity + noise * _blotches(depth.shape, 1 / 100, rng)
    step = noise * rng.uniform(0.2, 2)
    disparity = np.maximum(np.round(disparity / step), 1) * step
    holes = _blotches(depth.shape, log_uniform(rng, 1 / 25, 1 / 6), rng) > rng.uniform(1.2, 3.5)
    holes |= edges & (_blotches(depth.shape, 1 / 30, rng) > 0)
    return np.where(seen & ~holes, median / disparity, 0).astype(np.float32)


def scan(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Depth that was integrated from normals or estimated: blurred, flattened and warped."""
    seen, width = depth > 0, log_uniform(rng, 0.003, 0.024) * depth.shape[1]
    total, weight = (cv2.GaussianBlur(x, (0, 0), width) for x in (depth, seen.astype(np.float32)))
    median = np.median(depth[seen])
    relief = (total / weight.clip(1e-6) - median) * rng.uniform(0.7, 1.1)
    relief += rng.uniform(0, 0.15) * depth[seen].std() * _blotches(depth.shape, 1 / 4, rng)
    holes = _blotches(depth.shape, 1 / 8, rng) > rng.uniform(1, 4)
    return np.where(seen & ~holes, median + relief, 0).astype(np.float32)


def lidar(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exact, but only at some points of a few lines, and not at the top of the picture."""
    rows, columns = np.indices(depth.shape)
    on_line = (rows + rng.normal(0, 0.03) * columns).astype(int) % rng.integers(2, 6) == 0
    is_hit = on_line & (rng.random(depth.shape) < rng.uniform(0.3, 0.9))
    return np.where(is_hit & (rows > rng.uniform(0, 0.45) * len(depth)), depth, 0)


def _blotches(shape: tuple[int, ...], size: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit variance, with features of `size` image widths."""
    columns = round(1 / size)
    coarse = rng.normal(size=(max(columns * shape[0] // shape[1], 1), columns))
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
