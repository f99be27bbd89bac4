"""Which way is up in a scan, and which way it faces."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops import InputError
from pointops.models.base.arguments import as_triple
from pointops.models.inputs.scans.sight import axes_of

_AXES = {"x": 0, "y": 1, "z": 2}
_PARALLEL, _UPRIGHT = 0.97, 0.15  # cosines
_ON_AXIS = 0.9985  # the cosine of about 3 degrees
_CANDIDATES = 512
_LEAST_FLOOR = 0.06  # a share of the surface
_OUTWARD = 0.2  # the mean cosine between an object's normals and the directions from its middle


def as_up(up: Any) -> Tensor:
    """A unit vector, from three numbers or an axis such as "z" or "-y"."""
    vector = torch.zeros(3, dtype=torch.float64)
    if not isinstance(up, str):
        vector = as_triple(up, "up", vector)
    elif (name := up.lower().removeprefix("+")).removeprefix("-") in _AXES:
        vector[_AXES[name[-1]]] = -1 if name[0] == "-" else 1
    if not vector.any():
        raise InputError(f"up must be an axis, such as z or -y, or a direction; got {up!r}")
    return F.normalize(vector / vector.abs().amax(), dim=0)


def name_of(direction: Tensor) -> str:
    values = direction.tolist()
    for name, axis in _AXES.items():
        if abs(values[axis]) > 1 - 1e-6:
            return f"{'+' if values[axis] > 0 else '-'}{name}"
    return ",".join(f"{value:.2f}" for value in values)


def up_from_planes(xyz: Tensor, normals: Tensor) -> Tensor | None:
    """The normal of floors, or None if there are none. The points are evenly spread.

    Much faces up, less faces down, most of the rest is upright, things stand at the bottom, and a
    scene is wider than high. Between equals, +z comes first, and then +y and -y.
    """
    xyz = xyz - xyz.mean(0)
    if (normals * F.normalize(xyz)).sum(1).mean() > _OUTWARD:
        return None
    candidates = normals[:: len(normals) // _CANDIDATES + 1]
    for _ in range(2):  # each moves to the middle of its plane's normals
        candidates = F.normalize((candidates @ normals.T > _PARALLEL).to(normals) @ normals)
    cosines = candidates @ normals.T
    floors, ceilings, walls = (
        kind.to(normals).mean(1)
        for kind in (cosines > _PARALLEL, cosines < -_PARALLEL, cosines.abs() < _UPRIGHT)
    )
    levels = candidates @ xyz.T
    heights = levels.std(1, correction=0).clamp(min=1e-30)
    skew = (levels / heights[:, None]).pow(3).mean(1)
    _, y, z = candidates.unbind(1)
    custom = 0.25 * z.relu() ** 8 + 0.15 * y.relu() ** 8 + 0.12 * (-y).relu() ** 8
    lowness = 1 - heights / xyz.norm(dim=1).square().mean().sqrt().clamp(min=1e-30)
    scores = floors + 0.3 * (walls + ceilings) + 0.5 * lowness + 0.12 * (4 * skew).tanh() + custom
    best = scores.where(floors > _LEAST_FLOOR, -1).argmax()
    if floors[best] <= _LEAST_FLOOR:
        return None
    up = candidates[best]
    return up.round() if up.abs().amax() > _ON_AXIS else up


def facing_view(normals: Tensor, up: Tensor) -> Tensor:
    """The axes of a level camera that most of the surface faces."""
    aside = torch.eye(3).to(up)[up.abs().argmin()]
    forward = 0.02 * aside - normals.mean(0)  # a closed surface faces no way
    return axes_of(forward - (forward @ up) * up, up)
