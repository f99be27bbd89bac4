"""Keeps what lies far behind a subject from changing it. Nothing here waits for a GPU.

Positions are (3, N) planes about the viewpoint, and both classes judge by a sample of them.
"""

import math

import torch
from torch import Tensor

from pointops.models.base.planes import unit_planes
from pointops.models.base.statistics import ascending, median

_FAR = 8  # times the subject's distance
_EVEN, _NEAR_THE_END = 1.02, 1.5  # factors on a distance
# Shares of the sample. A smaller backdrop might be the last row of ground before a horizon.
_SMALLEST_BACKDROP, _SMALLEST_SUBJECT, _SMALLEST_LAYER = 0.05, 0.002, 0.02
_WIDEST_GAP, _GAPS = math.log(4), 2
_WIDEST_SPAN = math.log(1e5)  # either side of the median; float32 normals need some limit


class Backdrop:
    """The far plane or dome where a renderer hit nothing. It has no shape for light to fall on."""

    def __init__(self, sampled: Tensor) -> None:
        ranges = sampled.double().norm(dim=0)
        self._least_z = _start_of_backdrop(sampled[2].abs().double(), ranges).to(sampled.dtype)
        self._least_range = _start_of_backdrop(ranges, ranges).to(sampled.dtype)
        self.exists = self._least_z.isfinite() | self._least_range.isfinite()

    def holds(self, xyz: Tensor) -> Tensor:
        return (xyz[2].abs() > self._least_z) | (ranges_of(xyz) > self._least_range)

    def normals(self, xyz: Tensor) -> Tensor:
        of_plane = torch.zeros_like(xyz)
        of_plane[2] = -xyz[2].sign()
        return of_plane.where(self._least_z.isfinite(), -unit_planes(xyz / xyz.abs().amax(0)))


class Gaps:
    """Closes the widest empty stretches of distance, so that their width makes no difference.

    What lies behind one is scaled about the viewpoint, which keeps its normals and its picture.
    """

    def __init__(self, sampled_distances: Tensor) -> None:
        logs = ascending(sampled_distances.log())
        steps, ranks = logs.diff().topk(_GAPS)
        self._starts = logs[ranks] + _WIDEST_GAP / 2
        self._widths = (steps - _WIDEST_GAP).clamp(min=0)
        self.exist = (self._widths > 0).any()
        ends_a_layer = (self._widths > 0) & (ranks >= _SMALLEST_LAYER * len(logs))
        self.end_of_foreground = self._starts.where(ends_a_layer, torch.inf).amin().exp()
        closed = self._closed_logs(logs)
        nearest, middle, farthest = closed[0], closed[len(closed) // 2], closed[-1]
        self._low = (nearest - _WIDEST_GAP).maximum(middle - _WIDEST_SPAN)
        self._high = (farthest + _WIDEST_GAP).minimum(middle + _WIDEST_SPAN)
        self._untouched = self._low.exp(), self._high.exp()

    def moves_any(self, distances: Tensor) -> Tensor:
        """Strays that the sample missed are drawn in too."""
        low, high = self._untouched
        return self.exist | ((distances < low) | (distances > high)).any()

    def closed(self, distances: Tensor) -> Tensor:
        logs = distances.log()
        closed = self._closed_logs(logs).clamp(self._low, self._high)
        return distances.where(closed == logs, closed.exp())

    def _closed_logs(self, logs: Tensor) -> Tensor:
        gaps = zip(self._starts, self._widths, strict=True)
        return logs - sum((logs - start).clamp(min=0).minimum(width) for start, width in gaps)


def ranges_of(xyz: Tensor) -> Tensor:
    x, y, z = xyz
    return x.hypot(y).hypot(z)  # squares would overflow


def _start_of_backdrop(distances: Tensor, ranges: Tensor) -> Tensor:
    """Infinite, unless the largest distance is shared by many far points, and by little else."""
    end = distances.amax()
    is_at_end = distances > end / _EVEN
    count, share = is_at_end.sum(), is_at_end.float().mean()
    stands_alone = count >= 0.9 * (distances > end / _NEAR_THE_END).sum()
    behind, before = (median(ranges.where(x, torch.nan)) for x in (is_at_end, ~is_at_end))
    has_both = (share >= _SMALLEST_BACKDROP) & (share <= 1 - _SMALLEST_SUBJECT)
    return (end / _EVEN).where(has_both & stands_alone & (behind >= _FAR * before), torch.inf)
