"""Generated scans with their true normals, and z up."""

import numpy as np

_FURNITURE = [  # sizes and places
    ((1.6, 0.8, 0.8), (1, 0.9, -0.9)),
    ((0.6, 0.6, 1.2), (-1.8, -1, -0.7)),
    ((0.5, 0.5, 0.3), (0, -0.6, -0.4)),
]


def box(count, size, seed=0):
    """About the origin. The normals point outward."""
    rng = np.random.default_rng(seed)
    xyz, normals, rows = rng.uniform(-0.5, 0.5, (count, 3)), np.zeros((count, 3)), np.arange(count)
    areas = 1 / np.array(size)
    axis, side = rng.choice(3, count, p=areas / areas.sum()), rng.choice([-1, 1], count)
    xyz[rows, axis], normals[rows, axis] = side / 2, side
    return xyz * size, normals


def room(count, furnished=True):
    """6 x 4 x 2.6, far from the origin, with boxes on its floor and one that floats."""
    xyz, normals = box(count, (6, 4, 2.6))
    parts = [(xyz, -normals)]
    for seed, (size, place) in enumerate(_FURNITURE if furnished else []):
        own, outward = box(int(count * np.prod(size) ** (2 / 3) / 16), size, seed + 1)
        is_seen = own[:, 2] + place[2] > -1.299
        parts = [(x[keep], n[keep]) for x, n in parts for keep in [_outside(x, size, place)]]
        parts.append((own[is_seen] + place, outward[is_seen]))
    xyz, normals = map(np.vstack, zip(*parts, strict=True))
    return xyz + np.array([30, 20, 1.3]), normals


def _outside(xyz, size, place):
    return (np.abs(xyz - place) > np.array(size) / 2 + 1e-6).any(1)


def street(count, length):
    rng = np.random.default_rng(0)
    part, across = rng.integers(0, 3, count), rng.random(count)
    along, height = rng.uniform(0, length, count), np.where(part == 0, 0, 8 * across)
    xyz = np.c_[along, np.choose(part, [10 * across - 5, -5, 5]), height]
    return xyz, np.array([[0, 0, 1.0], [0, 1, 0], [0, -1, 0]])[part]


def torus(count):
    around, across = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, count))
    ring = np.c_[np.cos(around), np.sin(around), 0 * around]
    normals = ring * np.cos(across)[:, None] + np.c_[0 * around, 0 * around, np.sin(across)]
    return ring + 0.3 * normals, normals


def hills(count):
    x, y = np.random.default_rng(0).uniform(0, 100, (2, count))
    slopes = np.c_[-np.cos(x / 9) * np.cos(y / 13) / 1.5, np.sin(x / 9) * np.sin(y / 13) * 6 / 13]
    normals = np.c_[slopes, np.ones(count)]
    xyz = np.c_[x, y, 6 * np.sin(x / 9) * np.cos(y / 13)]
    return xyz, normals / np.linalg.norm(normals, axis=1, keepdims=True)


def painted(xyz, normals):
    """(N, 6) rows with linear colours: a chequered albedo under a lamp and some ambient light."""
    albedo = 0.3 + 0.3 * (np.floor(xyz * 0.9 + 0.3) % 2)
    return np.c_[xyz, albedo * (0.5 + 0.4 * normals @ [0.3, 0.5, 0.8])[:, None]]
