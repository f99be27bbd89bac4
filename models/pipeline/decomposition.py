"""Splits an image, an RGB-D frame or a coloured cloud into albedo and shading."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops import InputError
from pointops.io import ScanFile
from pointops.models.base.chunks import Chunk, Progress, Stream, tiles
from pointops.models.base.color import is_lit, linear_color
from pointops.models.base.devices import Device, may_hold
from pointops.models.base.resizing import bounding_box
from pointops.models.base.statistics import sample_lit_rows
from pointops.models.inputs.exposure import Meter
from pointops.models.inputs.frame import DepthFrame, as_frame
from pointops.models.inputs.photo import Photo, as_photo
from pointops.models.inputs.preparation import prepare_frame
from pointops.models.inputs.scans.columns import columns_of, split_columns
from pointops.models.inputs.scans.scan import Scan
from pointops.models.networks.base import Network, PointNetwork, Prediction
from pointops.models.networks.choice import ModelChoice, choose_network, model_for
from pointops.models.pipeline.finishing import finish

Explain = Callable[[str, str], None]  # gets a topic, and what was assumed of it


class Decomposition(NamedTuple):
    """(H, W, 3) layers of a frame, or (N, 3) ones of a cloud. They are zero outside the mask.

    Colours are linear, and albedo x shading is on the input's scale. Positions and directions are
    in the input's coordinates, which for a frame are the camera's: x right, y down, z forward.
    An image alone has no normals, light or points, and `valid` is its mask.
    """

    albedo: Tensor
    shading: Tensor
    normals: Tensor | None  # unit
    light: Tensor | None  # unit, toward the light
    valid: Tensor  # (H, W) or (N,): where the position was measured
    points: Tensor | None  # in the input's unit; a frame's are smoothed, with the holes filled
    view: Tensor  # (3, 3): the rows are the camera's axes

    def cpu(self) -> "Decomposition":
        layers: list[Any] = [layer if layer is None else layer.cpu() for layer in self]
        return Decomposition(*layers)

    def geometry(self) -> tuple[Tensor, Tensor, Tensor]:
        """The normals, light and points, or an error if there are none."""
        if self.normals is None or self.light is None or self.points is None:
            raise InputError("this result is of an image alone; decompose it with depth instead")
        return self.normals, self.light, self.points


def decompose(
    rgb: Any,
    depth: Any = None,
    intrinsics: Any = None,
    *,
    color_space: str | None = None,
    mask: Any = None,
    model: ModelChoice = "default",
    device: Device = None,
    progress: Progress | None = None,
) -> Decomposition:
    """Decomposes (H, W, 3) `rgb` with (H, W) `depth` in any unit. Arrays and tensors both work.

    8-bit colour is sRGB; other types need `color_space`, "srgb" or "linear". Without `intrinsics`,
    the focal length is half the longer side. `model` is a name, a path or a module in eval mode.
    Without depth, the default is "tlpnet", which uses neither depth nor intrinsics.
    `device` defaults to that of a module, or to a GPU if one is usable; the results are on it.
    A point model calls `progress` with the name of each pass and the share of it that is done.
    """
    network = choose_network(model_for(model, depth is not None), device, rgb)
    if not network.needs_depth:
        return _split_photo(as_photo(rgb, color_space, mask, network.device), network)
    frame = as_frame(rgb, depth, intrinsics, color_space, mask, network.device)
    stream = Stream(frame.depth.numel(), network.device, progress)
    return _split_frame(frame, network.for_points(), stream)


def decompose_cloud(
    points: Any,
    *,
    color_space: str | None = None,
    viewpoint: Any = None,
    normals: Any = None,
    up: Any = None,
    model: ModelChoice = "default",
    device: Device = None,
    progress: Progress | None = None,
    explain: Explain | None = None,
    spill_to: str | os.PathLike[str] | None = None,
    group: Any = None,
) -> Decomposition:
    """Decomposes (N, 6) rows of x, y, z, r, g, b, in any order and unit, or an `io.ScanFile`.

    The rows may be a memory map. `color_space` is "srgb", for values from 0 to 1, or "linear".
    `normals` (N, 3) replace estimated ones, which face the `viewpoint` if one is given. `up` is an
    axis such as "z" or "-y", or a direction. `explain` is called with each topic on which something
    was assumed, and a line of text. Points whose xyz is not finite get zeros, as do those at a
    sensor's own position. With `spill_to`, a folder, the results are CPU tensors in temporary files
    there. With a torch.distributed `group`, each process passes and gets its own part of one cloud.
    """
    network = choose_network(model, device, points).for_points()
    is_conventional = up is None and isinstance(points, ScanFile) and points.up is not None
    if isinstance(points, ScanFile):
        columns = columns_of(points, normals)
        color_space = color_space or points.color_space
        viewpoint = points.viewpoint if viewpoint is None else viewpoint
        up = points.up if up is None else up
    else:
        columns = split_columns(points, normals)
    stream = Stream(len(columns.xyz), network.device, progress, group, spill_to)
    # A caller's autocast would round positions.
    with torch.no_grad(), torch.autocast(network.device.type, enabled=False):
        settings, cell_size = network.preparation, network.scan_cell_size()
        scan = Scan(columns, color_space, viewpoint, up, settings, cell_size, stream)
        if explain:
            for topic, text in scan.assumptions().items():
                explain(topic, text + " (the format's)" * (topic == "up" and is_conventional))
        return _split_cloud(scan, network, stream)


def prepare(
    rgb: Any,
    depth: Any,
    intrinsics: Any = None,
    *,
    color_space: str | None = None,
    mask: Any = None,
    model: ModelChoice = "default",
    device: Device = None,
) -> tuple[Tensor, Tensor]:
    """The (H * W, 6) points and (H * W, 3) normals that `model` expects, in pixel order.

    The arguments are those of `decompose`, but the device defaults to the depth's. Holes are
    filled, depth is smoothed, and the result depends on neither the depth's unit nor the exposure.
    """
    network = model if isinstance(model, Network) else choose_network(model, "cpu")
    frame = as_frame(rgb, depth, intrinsics, color_space, mask, device)
    prepared = prepare_frame(frame, network.for_points().preparation)
    return prepared.points, prepared.normals


@torch.no_grad()
def _split_frame(frame: DepthFrame, network: PointNetwork, stream: Stream) -> Decomposition:
    if stream.progress:
        stream.progress("Preparing", 0)
    prepared = prepare_frame(frame, network.preparation)
    points, normals, positions, meter, sample, valid, on_backdrop = prepared
    found = network.split_frame(points.view(*valid.shape, 6), normals.view(*valid.shape, 3), stream)
    albedo, shading, light = (layer.flatten(0, 1) for layer in found)
    backdrop = on_backdrop.flatten() if may_hold(on_backdrop) else None
    finish(albedo, shading, stream, meter, lambda x: x[sample], _colors_of(frame), backdrop)
    if backdrop is not None:
        light = normals.where(backdrop[:, None], light)
    layers = (x.unflatten(0, valid.shape) for x in (albedo, shading, normals, light, positions))
    albedo, shading, normals, light, positions = layers
    view = torch.eye(3, dtype=light.dtype, device=light.device)
    return Decomposition(albedo, shading, normals, light, valid, positions, view)


def _split_cloud(scan: Scan, network: PointNetwork, stream: Stream) -> Decomposition:
    # The network's inputs are of no further use, so its results take their memory.
    cloud, on_backdrop = scan.cloud, scan.on_backdrop
    result = Prediction(cloud.color, scan.placed, stream.new_layer(torch.float32, 3))
    albedo, shading, light = network.split_rows(stream, scan.rows, result, scan.is_whole)
    finish(albedo, shading, stream, scan.meter, scan.sampled, cloud.given_color, on_backdrop)
    normals, view = cloud.normals, scan.view.to(light)
    for chunk in stream.chunks("Turning back", Chunk.SMALL):
        if on_backdrop is not None:
            light[chunk] = normals[chunk].where(on_backdrop[chunk, None], light[chunk])
        normals[chunk], light[chunk] = scan.own_normals(chunk), light[chunk] @ view
    return Decomposition(albedo, shading, normals, light, cloud.present, cloud.points, view)


@torch.no_grad()
def _split_photo(photo: Photo, network: Network) -> Decomposition:
    albedo, shading = (photo.rgb.new_zeros(photo.rgb.shape, dtype=torch.float32) for _ in range(2))
    box, are_lit = bounding_box(photo.mask), torch.zeros_like(photo.mask)
    rgb, mask, color = photo.rgb[box], photo.mask[box], albedo[box]  # albedo is the colour at first
    is_masked = not mask.all()
    for tile in tiles(mask):
        color[tile] = linear_color(rgb[tile], photo.is_srgb)
        if is_masked:
            color[tile].masked_fill_(~mask[tile][..., None], 0)
        are_lit[box][tile] = is_lit(color[tile], 2, photo.is_srgb)
    sample = sample_lit_rows(are_lit, photo.mask)
    meter = Meter(albedo.flatten(0, 1)[sample], network.preparation)
    for tile in tiles(mask):
        color[tile] = meter.exposed(color[tile])
    network.split_image(color, mask, shading[box])
    rows = albedo.flatten(0, 1), shading.flatten(0, 1)
    stream, sample = Stream(photo.mask.numel(), albedo.device), sample[meter.rows]
    finish(*rows, stream, meter, lambda layer: layer[sample], _colors_of(photo))
    view = torch.eye(3, device=albedo.device)
    return Decomposition(albedo, shading, None, None, photo.mask, None, view)


def _colors_of(image: Photo | DepthFrame) -> Callable[[slice], Tensor]:
    rows = image.rgb.flatten(0, 1)
    return lambda chunk: linear_color(rows[chunk], image.is_srgb)
