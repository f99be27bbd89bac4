"""Splits an image, an RGB-D frame or a coloured cloud into albedo and shading."""

import os
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pointops.io import ScanFile
from pointops.models.base.buffers import Buffers
from pointops.models.base.chunks import Chunk, Progress, Stream
from pointops.models.base.devices import Device
from pointops.models.inputs.frame import as_frame
from pointops.models.inputs.preparation import prepare_frame
from pointops.models.inputs.scans.columns import columns_of, split_columns
from pointops.models.inputs.scans.scan import Scan
from pointops.models.networks.base import Network, PointNetwork, Prediction
from pointops.models.networks.choice import ModelChoice, choose_network, model_for
from pointops.models.pipeline.finishing import finish
from pointops.models.pipeline.images import Image, image_for, split_image
from pointops.models.pipeline.replay import Replay
from pointops.models.pipeline.result import Decomposition

Explain = Callable[[str, str], None]  # gets a topic, and what was assumed of it


class _Replays(threading.local):
    def __init__(self) -> None:
        self.replay = Replay(only_alone=True)


_of_this_thread = _Replays()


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
    image = image_for(network, rgb, depth, intrinsics, color_space, mask)

    def split(own: Image) -> Decomposition:
        return split_image(own, network, Buffers(network.device), None, progress)

    if progress is None and (replayed := _of_this_thread.replay(split, image, network)):
        return replayed.map(Tensor.clone)
    return split(image)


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
