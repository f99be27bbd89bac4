"""The rules of a scan of any extent, from overlapping tiles and several headings.

Carriers are the scan's means in voxels of half a cell. Each run of the network makes its own cells
from a tile's carriers and hands its result back to them, where all results are blended.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pointops.models.base.cells import Cells, cell_means, interpolate, offsets_of
from pointops.models.base.chunks import Stream
from pointops.models.networks.surface.rules import LOOK, RULE, look_by, look_of

_TILE = 24_000  # cells, before its margin; the network needs 15 KB for each
_MARGIN = 20  # cells: two and a half of the coarsest
_HEADINGS, _MOST_RUNS = 6, 72  # a scan of many tiles gets fewer headings
_TRUST = 0.1  # in a tile's own level of albedo, against its agreement with the tiles around it
_XYZ, _COLOR, _NORMAL = slice(3), slice(3, 6), slice(6, 9)

Fields = Callable[[Cells], Tensor]  # each cell's rule and light


class _Tile(NamedTuple):
    rows: Tensor  # of the carriers
    weights: Tensor
    fields: Tensor


def scan_fields(
    carriers: Cells, size: float, brightness: float, run: Fields, stream: Stream
) -> Tensor:
    """The rule and light of each carrier, whose rows are xyz, colour and normal."""
    xyz = carriers.rows[:, _XYZ]
    [cells] = cell_means(xyz, carriers.offsets, size, [(0, 0, 0)])
    boxes = list(_boxes(cells.rows, xyz.new_full((3,), -math.inf), xyz.new_full((3,), math.inf)))
    headings = max(min(_HEADINGS, _MOST_RUNS // len(boxes)), 1)
    tiles = []
    for low, high in stream.share("Splitting", boxes):
        inside = torch.minimum(xyz - low, high - xyz) / (_MARGIN * size)
        rows = (inside > -1).all(1).nonzero()[:, 0]
        weights = (0.5 + 0.5 * inside[rows]).clamp(max=1).prod(1).square() + 1e-12
        part = carriers.rows[rows]
        # A lone tile has the exposure that the scan was given.
        gain = _gain(part[:, _COLOR], brightness) if len(boxes) > 1 else 1.0
        tiles.append(_Tile(rows, weights, _fields_of(part, size, gain, headings, run)))
    return _blended(stream.gather_objects(tiles), look_of(carriers.rows[:, _COLOR]))


def _boxes(xyz: Tensor, low: Tensor, high: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """They fill space, and each holds at most _TILE cells."""
    parts = math.ceil(len(xyz) / _TILE)
    if parts <= 1:
        yield low, high
        return
    quartiles = [xyz.kthvalue(share * len(xyz) // 8, 0).values for share in (1, 7)]
    axis = int((quartiles[1] - quartiles[0]).argmax())
    order, count = xyz[:, axis].argsort(), len(xyz) * (parts // 2) // parts
    end, start = high.clone(), low.clone()
    end[axis] = start[axis] = xyz[order[count], axis]
    yield from _boxes(xyz[order[:count]], low, end)
    yield from _boxes(xyz[order[count:]], start, high)


def _gain(color: Tensor, brightness: float) -> float:
    grey = color.mean(1)
    grey = grey[grey <= grey.kthvalue(math.ceil(0.95 * len(grey))).values]
    return min(brightness / max(float(grey.mean()), 1e-30), 64.0)


def _fields_of(rows: Tensor, size: float, gain: float, headings: int, run: Fields) -> Tensor:
    """The mean of the headings, as it applies to colours without the `gain`."""
    total = rows.new_zeros((len(rows), RULE + 3))
    for number in range(headings):
        # No heading lines walls up with the voxels, and each has its own heights for them.
        angle = 2 * math.pi * (number + 0.1) / headings
        cosine, sine = math.cos(angle), math.sin(angle)
        turn = rows.new_tensor([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]])
        xyz = rows[:, _XYZ] @ turn + size * (0.37 + 9 * number / headings)
        turned = torch.cat([xyz, gain * rows[:, _COLOR], rows[:, _NORMAL] @ turn], 1)
        [cells] = cell_means(turned, offsets_of(turned), size, [(0, 0, 0)])
        rules, light = run(cells).float().split([RULE, 3], 1)
        fields = torch.cat([rules, light @ turn.T], 1)
        total += interpolate(cells, fields, xyz, offsets_of(xyz))
    total /= headings
    total[:, :LOOK] += math.log(gain) * total[:, LOOK : 2 * LOOK]
    return total


def _blended(tiles: list[_Tile], look: Tensor) -> Tensor:
    """Each tile's albedo is first shifted toward that of the others, where they overlap."""
    if len(tiles) == 1:
        return tiles[0].fields.to(look.device)
    tiles = [_Tile(*(x.to(look.device) for x in tile)) for tile in tiles]
    coverage = torch.zeros_like(look[:, :1])
    for tile in tiles:
        coverage[tile.rows] += tile.weights[:, None]
    shares = [tile.weights[:, None] / coverage[tile.rows] for tile in tiles]
    fields = look.new_zeros((len(look), RULE + 3))
    for tile, share, shift in zip(tiles, shares, _levels(tiles, shares, look), strict=True):
        tile.fields[:, :LOOK] += shift
        fields[tile.rows] += share * tile.fields
    return fields


def _levels(tiles: list[_Tile], shares: list[Tensor], look: Tensor) -> Tensor:
    """(tiles, LOOK) shifts that minimise the variance among tiles, plus _TRUST times their size."""
    albedos = [look_by(tile.fields[:, :RULE], look[tile.rows]) for tile in tiles]
    mean = torch.zeros_like(look)
    for tile, share, albedo in zip(tiles, shares, albedos, strict=True):
        mean[tile.rows] += share * albedo
    misfits = torch.stack(
        [(s * (mean[t.rows] - a)).sum(0) for t, s, a in zip(tiles, shares, albedos, strict=True)]
    )
    overlaps, own = look.new_zeros((len(tiles), len(tiles))), torch.zeros_like(look[:, 0])
    for index, (tile, share) in enumerate(zip(tiles, shares, strict=True)):
        own[tile.rows] = share[:, 0]
        overlaps[index] = torch.stack(
            [own[t.rows] @ s[:, 0] for t, s in zip(tiles, shares, strict=True)]
        )
        own[tile.rows] = 0
    overlaps.fill_diagonal_(0)
    shared = overlaps.sum(1)
    system = ((1 + _TRUST) * shared + 1).diag() - overlaps
    return torch.linalg.solve(system.double().cpu(), misfits.double().cpu()).to(look)
