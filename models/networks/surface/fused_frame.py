"""A frame through the kernels in csrc/core/frame, from its stored pixels to finished layers.

It gives what `prepare_frame`, `SurfaceNet.split_frame` and `finish` give in plain torch. No shape
depends on the frame's values, so the host never waits for a GPU.
"""

import functools
from itertools import accumulate

import torch
from torch import Tensor

from pointops.backend import launch
from pointops.models.base.buffers import Buffers
from pointops.models.base.chunks import Progress
from pointops.models.base.statistics import SAMPLES
from pointops.models.inputs.frame import DepthFrame
from pointops.models.inputs.preparation import Preparation
from pointops.models.inputs.surface import in_pixels, steps_within
from pointops.models.networks.base import FrameLayers
from pointops.models.networks.surface.fused_cells import FIELDS, MEANS, Tables, run_network
from pointops.models.networks.surface.lattice import MULTIPLE, TAPS
from pointops.models.networks.surface.unet import UNet

# These follow csrc/core/frame/frame.h, which checks the sizes.
_SETTINGS = (
    *("brightness", "color_limit", "radius", "position_limit", "edge_roughness"),
    *("noisy_roughness", "sensor_roughness", "grazing_cosine", "guide_contrast"),
)
_FINDINGS, _TOLERANCE, _STRENGTH, _MOVES_DEPTH = 32, 0, 1, 2
_MASKS, _SAMPLE_ARRAYS = 3, 10


def decompose_frame(
    network: UNet,
    settings: Preparation,
    side: int,
    frame: DepthFrame,
    buffers: Buffers,
    albedo_scale: Tensor | None,
    progress: Progress,
) -> FrameLayers:
    height, width = frame.depth.shape
    names = ("albedo", "shading", "normals", "light", "points")
    albedo, shading, normals, light, points = (buffers.result(x, (height, width, 3)) for x in names)
    valid = buffers.result("valid", (height, width), torch.bool)
    layers = FrameLayers(albedo, shading, normals, light, valid, points)
    words = height * -(-width // 32)
    parts = [
        _as_tensor(settings, side),
        frame.intrinsics.contiguous(),
        buffers.scratch("findings", (_FINDINGS,)),
        buffers.scratch("color", (3, height, width)),
        buffers.scratch("depth", (height, width)),
        buffers.scratch("masks", (_MASKS * words,), torch.int32),
        buffers.scratch("samples", (_SAMPLE_ARRAYS * SAMPLES + words + 1,), torch.int32),
    ]
    progress("Decomposing", 0)
    inverse, closing, blurred = _recover_surface(frame, settings, parts, layers, buffers)

    progress("Decomposing", 0.7)
    capacities = [_most_cells(side) >> 2 * level for level in range(len(network.widths))]
    starts = [0, *accumulate(capacities)]
    tables = _tables(len(capacities), starts[-1], buffers)
    strips = buffers.scratch("strips", (_most_rows(side, height), FIELDS, width))
    means = buffers.scratch("means", (capacities[0], MEANS))
    fields = buffers.scratch("fields", (capacities[0], FIELDS))
    outputs = strips, normals, points, means
    launch("gather_cells", inverse, closing, blurred, parts, list(tables), starts, *outputs)
    run_network(network, means, tables, starts, 0, fields)
    progress("Decomposing", 0.85)
    launch("read_rules", fields, parts, strips, albedo_scale, albedo, shading, light)
    return layers


def _recover_surface(
    frame: DepthFrame,
    settings: Preparation,
    parts: list[Tensor],
    spare: FrameLayers,
    buffers: Buffers,
) -> tuple[Tensor, Tensor, Tensor]:
    """Smooth inverse depth, the factor that closed its gaps, and normals of any length.

    The result's layers are free until later, and hold the images in between.
    """
    height, width = frame.depth.shape
    size, (_, _, findings, *_) = max(height, width), parts
    tolerance, strength = findings[_TOLERANCE, None], findings[_STRENGTH, None]
    normals, guide, filled = (
        x.view(1, 3, height, width) for x in (spare.albedo, spare.shading, spare.light)
    )
    sparse, factors, weight = spare.normals.view(3, 1, 1, height, width)
    raw, trust, outside = spare.points.view(3, 1, 1, height, width)
    inverse, closing = buffers.scratch("smooth", (2, 1, height, width))

    rgb = frame.rgb.float() if frame.rgb.is_floating_point() else frame.rgb
    stored = rgb.contiguous(), frame.depth.contiguous()
    mask = None if frame.mask is None else frame.mask.contiguous()
    launch(
        "survey_frame", *stored, mask, frame.is_srgb, parts, spare.valid, sparse, factors, weight
    )
    launch("fill_holes", sparse, weight, raw)
    if not findings.is_cpu or findings[_MOVES_DEPTH].view(torch.int32):
        launch("fill_holes", factors, weight, closing)
    launch("measure_roughness", raw, in_pixels(size * settings.roughness_step), parts)
    launch("smooth_planes", raw[0], tolerance, steps_within(size * settings.depth_reach), inverse)
    step = in_pixels(size * settings.slope_step)
    launch("find_normals", raw, inverse, step, parts, normals, trust, outside, guide)

    surroundings, one = sparse, torch.ones_like(strength)
    launch(
        "guided_blur", trust, outside, one, steps_within(size * settings.doubt_reach), surroundings
    )
    launch("spread_doubt", surroundings, trust)
    launch("fill_holes", normals, trust, filled)
    launch("weigh_normals", trust, parts, filled)
    launch(
        "guided_blur", filled, guide, strength, steps_within(size * settings.normal_reach), normals
    )
    return inverse, closing, normals


@functools.cache
def _as_tensor(settings: Preparation, side: int) -> Tensor:
    values = [*(getattr(settings, name) for name in _SETTINGS), side]
    return torch.tensor(values, dtype=torch.float32, device="cpu")


def _most_rows(side: int, height: int) -> int:
    """Of a grid over any box, even one that is a pixel wide."""
    return min(MULTIPLE * side, round(side * height**0.5) + MULTIPLE)


def _most_cells(side: int) -> int:
    """Rounding adds at most half to the shorter side, and half of MULTIPLE to the longer."""
    return max(3 * side * (side + MULTIPLE) // 2, MULTIPLE * MULTIPLE * side)


def _tables(levels: int, rows: int, buffers: Buffers) -> Tables:
    children, parents = buffers.scratch("blends", (2, rows, 4), torch.int32)
    children_shares, parents_shares = buffers.scratch("shares", (2, rows, 4))
    counts = buffers.scratch("counts", (levels,), torch.int32)
    taps = buffers.scratch("taps", (rows, TAPS), torch.int32)
    return Tables(counts, taps, children, children_shares, parents, parents_shares)
