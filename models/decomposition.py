"""Splits an image, an RGB-D frame or a coloured cloud into albedo and shading."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointops.models.checkpoint import Model, PointModel
from pointops.models.frame import Photo, as_frame, as_photo
from pointops.models.network import (
    Device,
    ModelChoice,
    choose_network,
    fastest_precision,
    model_for,
    point_model,
    preparation_of,
)
from pointops.models.photo import split_photo
from pointops.models.preparation import Prepared, prepare_frame
from pointops.models.scan import as_scan, prepare_scan
from pointops.models.statistics import brightness
from pointops.models.tlpnet import TLPNet

_ALBEDO_LEVEL = 0.4  # no image tells albedo's own scale, so every result gets this mean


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
            raise ValueError("this result is of an image alone; decompose it with depth instead")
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
) -> Decomposition:
    """Decomposes (H, W, 3) `rgb` with (H, W) `depth` in any unit. Arrays and tensors both work.

    8-bit colour is sRGB; other types need `color_space`, "srgb" or "linear". Without `intrinsics`,
    the focal length is half the longer side. `model` is a name, a path or a module in eval mode.
    Without depth, the default is "tlpnet", which uses neither depth nor intrinsics.
    `device` defaults to that of a module, or to a GPU if one is usable; the results are on it.
    """
    network, device = choose_network(model_for(model, depth is not None), device, rgb)
    if isinstance(network, TLPNet):
        return _split_image(as_photo(rgb, color_space, mask, device), network)
    frame = as_frame(rgb, depth, intrinsics, color_space, mask, device)
    return _split(prepare_frame(frame, preparation_of(network)), network)


def decompose_cloud(
    points: Any,
    *,
    color_space: str | None = None,
    viewpoint: Any = None,
    model: ModelChoice = "default",
    device: Device = None,
) -> Decomposition:
    """Decomposes (N, 6) rows of x, y, z, r, g, b, in any order and unit.

    `color_space` is "srgb", for values from 0 to 1, or "linear". `viewpoint` is where the scanner
    stood, by default the origin. Points there, or whose xyz is not finite, get zeros.
    """
    network, device = choose_network(model, device, points)
    network, scan = point_model(network), as_scan(points, color_space, viewpoint, device)
    result = _split(prepare_scan(scan, preparation_of(network)), network)
    normals, light, _ = result.geometry()
    view = scan.view.to(light.dtype)
    return result._replace(
        normals=normals.to(view.dtype) @ view,
        light=light @ view,
        points=scan.xyz.where(result.valid[:, None], 0),
        view=view,
    )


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
    network = model if isinstance(model, Model) else choose_network(model, "cpu", None)[0]
    frame = as_frame(rgb, depth, intrinsics, color_space, mask, device)
    return prepare_frame(frame, preparation_of(point_model(network)))[:2]


@torch.no_grad()
def _split(prepared: Prepared, network: PointModel) -> Decomposition:
    dtype = next(network.parameters()).dtype
    with fastest_precision(prepared.points):
        albedo, shading, light = network(prepared.points.to(dtype), prepared.normals.to(dtype))
    rows = prepared.sample
    _set_scales(
        albedo, shading.clamp_(min=0), rows, prepared.points[rows, 3:].sum() / prepared.gain
    )
    layers = (albedo, shading, prepared.normals, light, prepared.positions.nan_to_num(0))
    albedo, shading, normals, light, points = (x.unflatten(0, prepared.valid.shape) for x in layers)
    view = torch.eye(3, dtype=dtype, device=light.device)
    return Decomposition(albedo, shading, normals, light, prepared.valid, points, view)


@torch.no_grad()
def _split_image(photo: Photo, network: TLPNet) -> Decomposition:
    split = split_photo(photo, network)
    _set_scales(*split)
    albedo, shading = (x.view(photo.rgb.shape) for x in split[:2])
    view = torch.eye(3, device=albedo.device)
    return Decomposition(albedo, shading, None, None, photo.mask, None, view)


def _set_scales(albedo: Tensor, shading: Tensor, rows: Tensor, total: Tensor) -> None:
    """Brings albedo to its level, and albedo x shading at `rows` to a sum of `total`."""
    albedo *= _ALBEDO_LEVEL / brightness(albedo[rows])
    shading *= total / (albedo[rows] * shading[rows]).sum().clamp(min=1e-12)
