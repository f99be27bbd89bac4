"""A photo or an RGB-D frame through any network."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pointops.models.base.buffers import Buffers
from pointops.models.base.chunks import Progress, Stream, tiles
from pointops.models.base.color import is_lit, linear_color
from pointops.models.base.devices import may_hold
from pointops.models.base.resizing import bounding_box
from pointops.models.base.statistics import sample_lit_rows
from pointops.models.inputs.exposure import Meter
from pointops.models.inputs.frame import DepthFrame, as_frame
from pointops.models.inputs.photo import Photo, as_photo
from pointops.models.inputs.preparation import prepare_frame
from pointops.models.networks.base import Network, PointNetwork
from pointops.models.pipeline.finishing import finish
from pointops.models.pipeline.result import Decomposition

Image = Photo | DepthFrame


def image_for(
    network: Network, rgb: Any, depth: Any, intrinsics: Any, color_space: str | None, mask: Any
) -> Image:
    if network.needs_depth:
        return as_frame(rgb, depth, intrinsics, color_space, mask, network.device)
    return as_photo(rgb, color_space, mask, network.device)


@torch.no_grad()
def split_image(
    image: Image,
    network: Network,
    buffers: Buffers,
    albedo_scale: Tensor | None,
    progress: Progress | None,
) -> Decomposition:
    """`albedo_scale` is as for `finish`."""
    if isinstance(image, Photo):
        return _split_photo(image, network, albedo_scale)
    network = network.for_points()
    if kernels := network.frame_kernels():
        found = kernels(image, buffers, albedo_scale, progress or (lambda *_: None))
        return Decomposition(*found, torch.eye(3, dtype=torch.float32, device=network.device))
    stream = Stream(image.depth.numel(), network.device, progress)
    return _split_frame(image, network, stream, albedo_scale)


def _split_frame(
    frame: DepthFrame, network: PointNetwork, stream: Stream, albedo_scale: Tensor | None
) -> Decomposition:
    if stream.progress:
        stream.progress("Preparing", 0)
    prepared = prepare_frame(frame, network.preparation)
    points, normals, positions, meter, sample, valid, on_backdrop = prepared
    found = network.split_frame(points.view(*valid.shape, 6), normals.view(*valid.shape, 3), stream)
    albedo, shading, light = (layer.flatten(0, 1) for layer in found)
    backdrop = on_backdrop.flatten() if may_hold(on_backdrop) else None
    finish(
        albedo,
        shading,
        stream,
        meter,
        lambda x: x[sample],
        _colors_of(frame),
        backdrop,
        albedo_scale,
    )
    if backdrop is not None:
        light = normals.where(backdrop[:, None], light)
    layers = (x.unflatten(0, valid.shape) for x in (albedo, shading, normals, light, positions))
    albedo, shading, normals, light, positions = layers
    view = torch.eye(3, dtype=light.dtype, device=light.device)
    return Decomposition(albedo, shading, normals, light, valid, positions, view)


def _split_photo(photo: Photo, network: Network, albedo_scale: Tensor | None) -> Decomposition:
    albedo, shading = (photo.rgb.new_zeros(photo.rgb.shape, dtype=torch.float32) for _ in range(2))
    is_masked, shown = photo.mask is not None, photo.mask
    if shown is None:
        shown = torch.ones_like(albedo[..., 0], dtype=torch.bool)
    box, are_lit = bounding_box(shown) if is_masked else (slice(None),) * 2, torch.zeros_like(shown)
    rgb, mask, color = photo.rgb[box], shown[box], albedo[box]  # albedo is the colour at first
    for tile in tiles(mask):
        color[tile] = linear_color(rgb[tile], photo.is_srgb)
        if is_masked:
            color[tile].masked_fill_(~mask[tile][..., None], 0)
        are_lit[box][tile] = is_lit(color[tile], 2, photo.is_srgb)
    sample = sample_lit_rows(are_lit, shown)
    meter = Meter(albedo.flatten(0, 1)[sample], network.preparation)
    for tile in tiles(mask):
        color[tile] = meter.exposed(color[tile])
    network.split_image(color, mask, shading[box])
    rows = albedo.flatten(0, 1), shading.flatten(0, 1)
    stream, sample = Stream(shown.numel(), albedo.device), sample[meter.rows]
    finish(*rows, stream, meter, lambda layer: layer[sample], _colors_of(photo), None, albedo_scale)
    view = torch.eye(3, device=albedo.device)
    return Decomposition(albedo, shading, None, None, shown, None, view)


def _colors_of(image: Photo | DepthFrame) -> Callable[[slice], Tensor]:
    rows = image.rgb.flatten(0, 1)
    return lambda chunk: linear_color(rows[chunk], image.is_srgb)
