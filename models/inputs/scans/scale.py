"""How large a scan's cells should be, by its local structure and not by its extent.

Seen through a ball that grows, a surface is flat until the ball meets a corner or a second surface.
That radius is about the same in a room as in a building of such rooms, and larger in a street.
"""

import math
from itertools import count

import torch

import pointops
from pointops.models.base.cells import Cells
from pointops.models.inputs.scans.grains import Grains, area_of, some_of, without_strays

MOST_CELLS = 1_000_000
_FEWEST_CELLS = 6000  # about those of a frame, for a shape that has no structure
_CELLS_IN_RADIUS = 10
_SPACINGS = 1.5  # along a cell, at least
_NOISE_REACH = 5  # times the smallest radius
_BALL, _ANCHORS = 48, 4096  # cells
_THICK = 0.14  # a ball's least deviation over its radius; a plane has 0, and a solid 0.45


def local_cell_size(grains: Grains) -> float:
    """In the grains' unit. It is no finer than they are spaced."""
    finest = grains[0]
    radii, thicknesses, areas = [], [], []
    for level in count():
        cells = grains[level]
        rows = without_strays(cells.rows[:, :3])
        if level > 0 and len(rows) < 4 * _BALL:
            break
        if level == 0 or len(rows) > _FEWEST_CELLS / 4:
            areas.append(area_of(rows))
        if len(rows) >= _BALL:
            radius, thickness = _balls(cells, rows)
            radii.append(radius)
            thicknesses.append(thickness)
    area, spacing = areas[-1], math.sqrt(areas[0] / len(finest.rows))  # noise adds to a fine area
    size = min(_first_thick(radii, thicknesses) / _CELLS_IN_RADIUS, math.sqrt(area / _FEWEST_CELLS))
    return max(size, _SPACINGS * spacing, math.sqrt(area / MOST_CELLS)) or finest.size


def _balls(cells: Cells, xyz: torch.Tensor) -> tuple[float, float]:
    """Their median radius and mean thickness."""
    anchors = some_of(cells, xyz, _ANCHORS)
    distances, indices = pointops.knn(xyz, _BALL, anchors)
    radii = distances[:, -1].clamp(min=1e-30)
    steps = ((xyz[indices] - anchors[:, None]) / radii[:, None, None]).double()
    steps -= steps.mean(1, keepdim=True)
    least = torch.linalg.eigvalsh(steps.mT @ steps / _BALL)[:, 0]
    return float(radii.median()), float(least.clamp(min=0).sqrt().mean())


def _first_thick(radii: list[float], thicknesses: list[float]) -> float:
    """The radius at which thickness rises to _THICK, past the small ones that only see noise."""
    if not radii:
        return math.inf
    small = [index for index, radius in enumerate(radii) if radius <= _NOISE_REACH * radii[0]]
    start = min(small, key=thicknesses.__getitem__)
    if thicknesses[start] >= _THICK:
        return radii[start]
    for index in range(start + 1, len(radii)):
        before, after = thicknesses[index - 1 : index + 1]
        if after >= _THICK:
            share = (_THICK - before) / (after - before)
            return radii[index - 1] ** (1 - share) * radii[index] ** share
    # It never does. The flatter it stays, the less it says.
    peak = max(range(start, len(radii)), key=thicknesses.__getitem__)
    return radii[peak] * (_THICK / max(thicknesses[peak], 1e-6)) ** 2
