"""A decomposed frame or cloud under a new light."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pointops import InputError
from pointops.models.base.arguments import as_triple
from pointops.models.base.devices import fastest_precision
from pointops.models.base.statistics import brightness, sample_lit_rows
from pointops.models.networks.base import SHADING_LEVEL
from pointops.models.networks.choice import ModelChoice, choose_network
from pointops.models.pipeline.result import Decomposition

_PRIOR = 0.01  # the variance of expected shading from which a scene can speak for itself
_DEEPEST_SHADE = 0.25  # of what the shader gives


@torch.no_grad()
def relight(
    decomposition: Decomposition,
    *,
    direction: Any = None,
    position: Any = None,
    color: Any = None,
    strength: float = 1.0,
    model: ModelChoice = "default",
) -> Tensor:
    """Linear colours in the shape of the albedo, shaded by the `model`'s learned shader.

    Give the `direction` toward a distant light, or the `position` of a near one, in the coordinates
    and unit of `decomposition.points`; with neither, the estimated light stays. `color` is linear
    RGB. At `strength` 1 the light is about as bright as the original. No shadows are cast.
    """
    albedo, shading, view = decomposition.albedo, decomposition.shading, decomposition.view
    normals, estimated, points = decomposition.geometry()
    light = estimated
    if direction is not None and position is not None:
        raise InputError("give the light a direction or a position, not both")
    if not 0 <= strength < float("inf"):
        raise InputError(f"strength must be finite and not negative, got {strength}")
    if direction is not None:
        light = as_triple(direction, "direction", normals)
        if not light.any():
            raise InputError("direction must not be zero")
    elif position is not None:
        light = as_triple(position, "position", points) - points
    tint = as_triple([1, 1, 1] if color is None else color, "color", albedo)
    if (tint < 0).any():
        raise InputError(f"color must not be negative, got {tint.tolist()}")

    network = choose_network(model, albedo.device).for_points()
    light = F.normalize(light, dim=-1, eps=1e-30).expand_as(normals)
    with torch.autocast(view.device.type, enabled=False):
        light, estimated, normals = (
            x.to(view.dtype).reshape(-1, 3) @ view.T for x in (light, estimated, normals)
        )
    mask = normals.any(1)
    rows = sample_lit_rows(albedo.reshape(-1, 3).any(1), mask)
    with fastest_precision(normals):
        relit = network.shade_with(light, normals, mask)
        expected = network.shade_with(estimated[rows], normals[rows])
    found = shading.reshape(-1, 3)[rows]
    exposure = brightness(found) / SHADING_LEVEL
    ambient = _extra_ambient(expected.mean(1), (found.mean(1) / exposure).clamp(max=1))
    relit = (relit + ambient).clamp(min=_DEEPEST_SHADE * relit).clamp(min=0) * mask[:, None]
    exposure = exposure / (1 + ambient / SHADING_LEVEL)
    return albedo * relit.reshape(albedo.shape) * (tint * (strength * exposure))


def _extra_ambient(expected: Tensor, found: Tensor) -> Tensor:
    """The shader knows an average scene. This one's shading says whether its light is harder.

    Returns what to add to the shader's output, for the contrast that a line fitted to them has.
    """
    level = expected.mean().clamp(min=0.01)
    offsets, plain_slope = expected - expected.mean(), found.mean() / level
    slope = ((offsets * found).mean() + _PRIOR * plain_slope) / (offsets.square().mean() + _PRIOR)
    return (found.mean() / slope.clamp(min=0.1) - level).clamp(-0.2, 0.2)


def grey_sphere(direction: Any, side: int, model: ModelChoice = "default", **light: Any) -> Tensor:
    """A (side, side, 3) matte ball on black that shows a light. `light` is as for `relight`."""
    network = choose_network(model, None)
    device = network.device
    axis = (torch.arange(side, device=device) + 0.5) * (2 / side) - 1
    y, x = torch.meshgrid(axis, axis, indexing="ij")
    inside = x * x + y * y < 1
    normals = torch.stack([x, y, -(1 - x * x - y * y).sqrt()], -1).where(inside[..., None], 0)
    albedo, shading = torch.full_like(normals, 0.6), torch.full_like(normals, SHADING_LEVEL)
    ball = Decomposition(
        albedo, shading, normals, normals, inside, normals, torch.eye(3, device=device)
    )
    return relight(ball, direction=direction, model=network, **light)
