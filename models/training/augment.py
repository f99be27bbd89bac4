"""Changes to labelled points or pixels that keep their labels true. A cloud has (N, 18) rows."""

import numpy as np
import torch
from torch import Tensor

from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.training.clouds import ALBEDO, COLOR, LIGHT, NORMAL, SHADING, XYZ

_DIMMEST = 1e-3
_EVEN_VARIANCE = 0.3  # of log shading; most rooms are below it, and most lamp-lit objects above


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
    """`repaint` for a cloud, which keeps its mean level."""
    xyz, color, _, albedo, shading, _ = rows.split(3, 1)
    level = color.clamp(max=2).mean()
    repaint(xyz, color, albedo, shading, rng)
    relevel(color, albedo, shading, level)
    return rows


def repaint(
    xyz: Tensor, color: Tensor, albedo: Tensor, shading: Tensor, rng: np.random.Generator
) -> None:
    """Changes (N, 3) albedo and shading in place, and the colour with them."""
    for layer, change in ((shading, _shading_change), (albedo, _albedo_change)):
        factor = change(xyz, layer, rng).exp_()
        color *= factor
        layer *= factor


def relevel(color: Tensor, albedo: Tensor, shading: Tensor, level: Tensor | float) -> None:
    """Scales the colour to a mean of `level` and the shading to its usual one, in place."""
    exposure = level / color.clamp(max=2).mean().clamp(min=_DIMMEST)
    lighting = SHADING_LEVEL / shading.clamp(max=2).mean().clamp(min=_DIMMEST)
    color *= exposure
    shading *= lighting
    albedo *= exposure / lighting


def _albedo_change(xyz: Tensor, albedo: Tensor, rng: np.random.Generator) -> Tensor:
    """The log factor for another contrast and tint, and often patches or lines of another ink."""
    old = (albedo + _DIMMEST).log_()
    mean = old.mean(0)
    tint = _normal(rng, 0, rng.uniform(0, 0.25), 3)
    new = (old - mean).mul_(rng.uniform(0.6, 1.4)).add_(mean + tint)
    for _ in range(rng.integers(3)):
        field = _waves(xyz, rng.uniform(1, 8), rng)
        inside = field - rng.uniform(0, 3) if rng.random() < 0.7 else 0.15 - field.abs()
        ink = mean.mean() + _normal(rng, rng.normal(-0.2, 0.9), rng.uniform(0.05, 0.6), 3)
        new.lerp_(ink, inside.mul_(np.exp(rng.uniform(1.5, 5))).sigmoid_())
    return new.sub_(old)


def _shading_change(xyz: Tensor, shading: Tensor, rng: np.random.Generator) -> Tensor:
    """The log factor for a camera's tone curve, which differs a little by channel.

    Evenly lit scenes get a steeper one, and pools of light, as photographs of rooms have.
    """
    old = (shading / SHADING_LEVEL + 0.02).log_()
    if old.var(correction=0) > _EVEN_VARIANCE:
        return old.mul_(_normal(rng, rng.normal(0, 0.08), 0.012, 3))
    pools = _waves(xyz, np.exp(rng.uniform(-0.5, 1.2)), rng).mul_(rng.uniform(0.2, 1)).tanh_()
    change = old.mul_(rng.uniform(0, 0.8)).add_(pools, alpha=rng.uniform(0, 0.7))
    return change.mul_(_normal(rng, 1, 0.04, 3))


def _waves(xyz: Tensor, frequency: float, rng: np.random.Generator) -> Tensor:
    """A smooth (N, 1) field with a standard deviation of 2."""
    return (xyz @ _normal(rng, 0, frequency, 3, 8)).add_(_normal(rng, 0, 9, 8)).sin_().sum(1, True)


def _normal(rng: np.random.Generator, mean: float, deviation: float, *shape: int) -> Tensor:
    return torch.from_numpy(rng.normal(mean, deviation, shape).astype(np.float32))
