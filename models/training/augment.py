"""Changes to a labelled cloud's (N, 18) rows that keep its labels true."""

import numpy as np
import torch
from torch import Tensor

from pointops.models.prediction import SHADING_LEVEL
from pointops.models.training.clouds import ALBEDO, COLOR, LIGHT, NORMAL, SHADING, XYZ

_DIMMEST = 1e-3


def rearranged(rows: Tensor, rng: np.random.Generator, roll: float) -> Tensor:
    """Mirrors half of the clouds, turns them about the view axis, and permutes colour channels.

    `roll` is the turn's standard deviation. The scale and the origin move a little too, so that
    voxels fall differently each time.
    """
    angle = rng.normal(0, roll)
    turn = np.diag([2.0 * rng.integers(2) - 1, 1, 1])
    turn[:2, :2] = turn[:2, :2] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    blocks = np.empty((6, 3, 3))
    blocks[[XYZ, NORMAL, LIGHT]], blocks[[COLOR, ALBEDO, SHADING]] = (
        turn,
        rng.permutation(np.eye(3)),
    )
    blocks[XYZ] *= np.exp(rng.normal(0, 0.06))
    shift = np.zeros((6, 3), np.float32)
    shift[XYZ] = rng.normal(0, 0.03, 3)
    matrix = torch.block_diag(*torch.from_numpy(blocks).float())
    return torch.addmm(torch.from_numpy(shift).flatten(), rows, matrix)


def repainted(rows: Tensor, rng: np.random.Generator) -> Tensor:
    """Gives the albedo another contrast and tint, and often patches or lines of another colour.

    The shading's contrast changes a little too, and unevenly by channel, as in cameras.
    """

    def draw(mean: float, deviation: float, *shape: int) -> Tensor:
        return torch.from_numpy(rng.normal(mean, deviation, shape).astype(np.float32))

    xyz, color, _, albedo, shading, _ = rows.split(3, 1)
    old = (albedo + _DIMMEST).log_()
    mean = old.mean(0)
    new = (old - mean).mul_(rng.uniform(0.6, 1.4)).add_(mean + draw(0, rng.uniform(0, 0.25), 3))
    for _ in range(rng.integers(3)):
        field = (xyz @ draw(0, rng.uniform(1, 8), 3, 8)).add_(draw(0, 9, 8)).sin_().sum(1, True)
        inside = field - rng.uniform(0, 3) if rng.random() < 0.7 else 0.15 - field.abs()
        ink = mean.mean() + rng.normal(-0.2, 0.9) + draw(0, rng.uniform(0.05, 0.6), 3)
        new.lerp_(ink, inside.mul_(np.exp(rng.uniform(1.5, 5))).sigmoid_())
    curve = (shading / SHADING_LEVEL + 0.02).log_().mul_(draw(rng.normal(0, 0.08), 0.012, 3)).exp_()
    color *= curve
    shading *= curve
    factor = new.sub_(old).exp_()
    factor *= color.clamp(max=2).mean() / (color * factor).clamp(max=2).mean().clamp(min=_DIMMEST)
    color *= factor
    albedo *= factor
    return rows
