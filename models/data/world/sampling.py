"""Vector arithmetic, and random directions."""

import numpy as np

TURN = 2 * np.pi
_GOLDEN = np.array([[0.7548777], [0.5698403]], np.float32)  # of an even sequence in a square


def column(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector, np.float32)[:, None]


def inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def split_length(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Directions and lengths."""
    lengths = np.sqrt(inner(vectors, vectors) + 1e-24)
    return vectors / lengths, lengths


def normalized(vectors: np.ndarray) -> np.ndarray:
    return split_length(vectors)[0]


def spread_out(shifts: np.ndarray, index: np.ndarray, count: int) -> np.ndarray:
    """The `index`-th of `count` points that cover the unit cube evenly, moved by `shifts`."""
    index = index.astype(np.float32)
    points = shifts + np.vstack([index / count, index * _GOLDEN])
    return points - np.floor(points)


def around(axes: np.ndarray, cosines: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Directions at given angles to the axes. The basis is that of Duff et al. 2017."""
    x, y, z = axes
    sines = np.sqrt(np.maximum(1 - cosines * cosines, 0))
    sign = np.copysign(np.float32(1), z)
    first, second = sines * np.cos(TURN * turns), sines * np.sin(TURN * turns)
    along = first * x + second * y
    shared = cosines - along / (sign + z)
    return np.stack([shared * x + first * sign, shared * y + second * sign, cosines * z - along])


def diffuse(normals: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Directions whose density is the cosine over pi."""
    return around(normals, np.sqrt(uniform[0]), uniform[1])
