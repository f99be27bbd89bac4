"""From raw sensor depth to a smooth surface with a point and a normal at every pixel.

The work is in inverse depth, where planes are flat and stereo noise is even. How hard it smooths
follows the frame's own roughness, so rendered or scanned depth keeps its detail. Lengths are
fractions of the image's longer side.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops
from pointops.models.base.devices import may_hold
from pointops.models.base.planes import planes_of_image, unit_planes
from pointops.models.base.statistics import median, sample_rows
from pointops.models.base.validation import Validated, within
from pointops.models.inputs.background import Gaps


@dataclass(frozen=True)
class SurfaceSettings(Validated):
    k: int = within(3, 256, 16)  # neighbours per normal
    # If not 0, a frame's normals come from slopes over this length, instead of from neighbours.
    slope_step: float = within(0, 1, 0.0)
    roughness_step: float = within(0, 1, 8 / 640)
    # The widest smoothing step, as wide as stereo's blotches.
    depth_reach: float = within(0, 1, 12 / 640)
    doubt_reach: float = within(0, 1, 4 / 640)
    normal_reach: float = within(0, 1, 16 / 640)
    # A bend of this many times the frame's median is an edge.
    edge_roughness: float = within(1e-6, 1e6, 8.0)
    # A pixel that smoothing moves this far is half trusted.
    noisy_roughness: float = within(1e-6, 1e6, 2.5)
    # The relative roughness from which normals get the full blur.
    sensor_roughness: float = within(1e-6, 1e6, 0.004)
    # More oblique normals are mostly false pixels between two surfaces.
    grazing_cosine: float = within(1e-6, 1e6, 0.3)
    # A step of this size in log colour stops the blur.
    guide_contrast: float = within(1e-6, 1e6, 0.5)


class Surface(NamedTuple):
    """(3, H, W) planes. Outside the mask, points are NaN and normals are zero."""

    points: Tensor  # in the depth's unit
    without_gaps: Tensor  # the same, with any far background drawn in
    normals: Tensor


def recover_surface(
    depth: Tensor,
    intrinsics: Tensor,
    color: Tensor,
    mask: Tensor,
    valid: Tensor,
    settings: SurfaceSettings,
) -> Surface:
    """`depth` counts where `valid`, and (3, H, W) `color` is linear with a mean near 1/2."""
    size = max(depth.shape)
    rows = sample_rows(valid.flatten())
    gaps = Gaps(depth.flatten()[rows])
    rows = rows[sample_rows(depth.flatten()[rows] < gaps.end_of_foreground)]
    has_gaps = may_hold(gaps.moves_any(depth))
    closed = gaps.closed(depth) if has_gaps else depth
    typical = median(closed.flatten()[rows])
    raw = pointops.fill_holes((typical / closed)[None], valid)[0].where(mask, torch.nan)
    roughness = _roughness(raw, rows, in_pixels(size * settings.roughness_step))
    inverse = pointops.smooth_planes(
        raw, settings.edge_roughness * roughness, steps_within(size * settings.depth_reach)
    )
    if settings.slope_step:
        xyz = planes_of_image(pointops.backproject(1 / inverse, intrinsics))
        normals = _normals_by_slope(inverse, xyz, intrinsics, in_pixels(size * settings.slope_step))
    else:
        cloud = pointops.rgbd_to_cloud(1 / inverse, intrinsics, k=settings.k)
        xyz, normals = map(planes_of_image, cloud)

    # Normals are doubtful in holes, at depth edges, in noisy patches and next to those. They are
    # replaced from trusted ones, and the blur moves the seams onto the image's own edges.
    from_camera = unit_planes(xyz)
    facing = ((normals * from_camera).sum(0) / -settings.grazing_cosine).clamp_(0, 1)
    strength = (roughness / settings.sensor_roughness).clamp(max=1).square()
    noise = raw.sub_(inverse).div_(settings.noisy_roughness * roughness + 1e-12)
    trust = facing.square_().div_(noise.square_().mul_(strength).add_(1)).where(valid, 0)
    outside = torch.zeros_like(trust).where(mask, torch.nan)[None]
    surroundings = pointops.guided_blur(
        trust[None], outside, steps_within(size * settings.doubt_reach)
    )
    trust *= surroundings[0].square_().pow_(3)
    normals = pointops.fill_holes(normals, trust).mul_(trust + 0.01)
    guide = (color + 0.03).log_().div_(settings.guide_contrast).add_(outside)
    normals = pointops.guided_blur(
        normals, guide, steps_within(size * settings.normal_reach), strength=strength
    )
    normals.sub_(from_camera, alpha=1e-9)  # decides where the frame defines no plane at all
    xyz.mul_(typical)
    in_place = xyz / pointops.fill_holes((closed / depth)[None], valid) if has_gaps else xyz
    return Surface(in_place, xyz, unit_planes(normals).nan_to_num_(0))


def _normals_by_slope(inverse: Tensor, xyz: Tensor, intrinsics: Tensor, step: int) -> Tensor:
    """A plane's inverse depth is its normal's product with the ray, over its distance."""
    (fx, skew, _), (_, fy, _), _ = intrinsics
    padded, middle = F.pad(inverse, (step,) * 4, value=torch.nan), slice(step, -step)
    before, after = slice(-2 * step), slice(2 * step, None)
    gentle = (inverse * (2 * step / fx)).square()  # the change along a plane at 63 degrees
    across = _slope(padded[middle, before], inverse, padded[middle, after], gentle) / step / inverse
    down = _slope(padded[before, middle], inverse, padded[after, middle], gentle) / step / inverse
    x, y = fx * across, fy * down + skew * across
    return unit_planes(torch.stack([-x, -y, (x * xyz[0] + y * xyz[1]) * inverse - 1]))


def _slope(before: Tensor, value: Tensor, after: Tensor, gentle: Tensor) -> Tensor:
    """The mean of the changes toward both sides or, across an edge, about the smaller one."""
    back, ahead = value - before, after - value
    back = back.where(~back.isnan(), ahead.nan_to_num(0))
    ahead = ahead.where(~ahead.isnan(), back)
    of_ahead, of_back = back.square() + gentle, ahead.square() + gentle
    return (ahead * of_ahead + back * of_back) / (of_ahead + of_back)


def _roughness(inverse: Tensor, rows: Tensor, step: int) -> Tensor:
    """The median second difference at the sampled pixels, along rows and columns."""
    padded = F.pad(inverse, (step,) * 4, value=torch.nan)
    width = inverse.shape[1]
    y, x = rows // width + step, rows % width + step
    bends = torch.cat(
        [padded[y, x - step] + padded[y, x + step], padded[y - step, x] + padded[y + step, x]]
    )
    return median((bends - 2 * padded[y, x].repeat(2)).abs()).nan_to_num(0)


def in_pixels(length: float) -> int:
    return max(round(length), 1)


def steps_within(reach: float) -> list[int]:
    """Doubling steps up to `reach` pixels, and back down to smooth what the wide ones leave."""
    widest = in_pixels(reach)
    rising = [2**level for level in range((widest - 1).bit_length())]
    return [*rising, widest, *reversed(rising[:-1])]
