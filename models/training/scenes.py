"""From a traced scene to what is cached, and from that to new photos of it at every step."""

import zlib

import cv2
import numpy as np
import torch
from torch import Tensor

from pointops.models.base.color import linear_array
from pointops.models.base.planes import has_position
from pointops.models.data import darkroom
from pointops.models.data.darkroom.looks import random_look
from pointops.models.data.darkroom.zooming import zoomed
from pointops.models.data.example import Source
from pointops.models.inputs.exposure import Exposure
from pointops.models.inputs.frame import as_frame
from pointops.models.inputs.preparation import Placement, Preparation, prepare_frame
from pointops.models.training.samples import Sample, exposed, metered, placed_in, random_window

_MASKED = 0.85  # the share of lone objects that come with their mask
_UNKNOWN_CAMERA = 0.25  # the share of frames that are prepared without their intrinsics
_MEASURED = 0.55  # the share of photos whose depth is a sensor's
_FLATTENED = 0.4  # the share of flat scenes whose depth is a plane that faces the camera
_FLAT = 0.95  # the length of such a scene's mean normal
_SAME_LIGHT = 0.3  # the share of pairs of photos that differ only in noise, depth and cells
_SAME_SCAN = 0.6  # the share of pairs of scans that differ only in heading and cells
_SENSED_SCAN = 0.3  # the share of scans that are fused from a sensor's depth
_ROUGHEST = 0.25  # the noise of a scan's normals
_WHITE = 0.85  # the albedo that lamps, sky and metal are given at most
_UNLABELLED = 0.1  # the weight of those


def stored_scene(preparation: Preparation, source: Source) -> dict[str, Tensor]:
    """Each view's fields, and its positions and normals as prepared from true and sensed depth."""
    assert source.trace is not None
    views = source.trace()
    rng = np.random.default_rng(zlib.crc32(source.name.encode()))
    stored: dict[str, Tensor] = {}
    for number, view in enumerate(views):
        mask = view.depth > 0 if view.is_of_an_object and rng.random() < _MASKED else None
        geometry = [_geometry(view, mask, sensors, preparation, rng) for sensors in (0, 1)]
        fields = {name: torch.from_numpy(np.array(x)) for name, x in view._asdict().items()}
        fields["shown"] = has_position(geometry[0]) & has_position(geometry[1])
        fields["geometry"] = torch.stack(geometry).nan_to_num(0)
        stored |= {f"{number}.{name}": values for name, values in fields.items()}
    return stored


def _geometry(
    view: darkroom.View,
    mask: np.ndarray | None,
    sensors: float,
    preparation: Preparation,
    rng: np.random.Generator,
) -> Tensor:
    photo = darkroom.develop(view, rng, sensors=sensors)
    depth = photo.depth if (photo.depth * view.depth).any() else view.depth
    camera = None if mask is None and rng.random() < _UNKNOWN_CAMERA else view.intrinsics
    prepared = prepare_frame(as_frame(photo.image, depth, camera, None, mask, "cpu"), preparation)
    return torch.cat([prepared.points[:, :3], prepared.normals], 1).unflatten(0, depth.shape)


def is_traced(stored: dict[str, Tensor]) -> bool:
    return "0.geometry" in stored


def view_count(stored: dict[str, Tensor]) -> int:
    return sum(name.endswith(".geometry") for name in stored)


def stored_view(stored: dict[str, Tensor], number: int) -> darkroom.View:
    fields = {name: stored[f"{number}.{name}"] for name in darkroom.View._fields}
    fields |= {name: fields[name].float() for name in ("depth", "palette", "coverage")}
    return darkroom.View(**{name: values.numpy() for name, values in fields.items()})


def photos_of(
    stored: dict[str, Tensor],
    size: tuple[int, int],
    count: int,
    repaints: float,
    preparation: Exposure,
    rng: np.random.Generator,
) -> list[Sample]:
    """Of one window of one view, with the same albedo, under different lights and sensors."""
    number = int(rng.integers(view_count(stored)))
    shown = stored[f"{number}.shown"].numpy()
    window = random_window(shown, size, rng)
    view, mask = zoomed(stored_view(stored, number), window), window.inside(shown)
    if rng.random() < repaints:
        [view] = darkroom.repaint([darkroom.vary_lights(view, rng)], rng)
    samples, look = [], random_look(view, rng) if rng.random() < _SAME_LIGHT else None
    for _ in range(count):
        geometry = stored[f"{number}.geometry"][int(rng.random() < _MEASURED)].numpy()
        xyz, normals = map(np.ascontiguousarray, np.split(window.blended(geometry), 2, 2))
        xyz = placed_in(window, xyz, shown)
        if np.linalg.norm(normals[::8, ::8].mean((0, 1))) > _FLAT and rng.random() < _FLATTENED:
            xyz[..., 2], normals[:] = 0, (0, 0, -1)
        photo = darkroom.develop(view, rng, look, sensors=0)
        samples.append(_sample(photo, xyz, normals, mask, preparation.brightness, rng))
    return samples


def scans_of(
    stored: dict[str, Tensor],
    size: tuple[int, int],
    count: int,
    repaints: float,
    preparation: Preparation,
    rng: np.random.Generator,
) -> list[Sample]:
    """As `photos_of`, but two views lie one below the other, and each scan has its own heading."""
    height, width = size
    numbers = np.resize(rng.permutation(view_count(stored)), 2).tolist()
    views = []
    for number, rows in zip(numbers, (height // 2, height - height // 2), strict=True):
        view = stored_view(stored, number)
        window = random_window(stored[f"{number}.shown"].numpy(), (rows, width), rng)
        views.append(zoomed(view, window))
    views = darkroom.repaint(views, rng) if rng.random() < repaints else views
    samples, is_same = [], rng.random() < _SAME_SCAN
    for index in range(count):
        if index == 0 or not is_same:
            points, normals, photo = darkroom.fuse(views, rng, sensors=_SENSED_SCAN, heading=0)
            normals = _roughened(normals, rng)
        turn = cv2.Rodrigues(np.array([0, rng.uniform(0, 2 * np.pi), 0]))[0].astype(np.float32)
        turned, mask = points @ turn, np.isfinite(points[..., 0])
        place = Placement(torch.from_numpy(metered(turned, mask)).T, preparation, perspective=False)
        xyz = place(torch.from_numpy(turned).flatten(0, 1).T).T.reshape(points.shape)
        xyz = xyz.nan_to_num(0).contiguous().numpy() + rng.uniform(0, 0.2, 3).astype(np.float32)
        shot = photo._replace(light=photo.light @ turn)
        samples.append(_sample(shot, xyz, normals @ turn, mask, preparation.brightness, rng))
    return samples


def _roughened(normals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As if estimated from the points: blurred, and wrong in blotches."""
    height, width = normals.shape[:2]
    blotches = cv2.resize(rng.standard_normal((height // 4, width // 4, 3), "f4"), (width, height))
    rough: np.ndarray = cv2.GaussianBlur(normals, (0, 0), rng.uniform(0.2, 2))
    rough += _ROUGHEST * rng.random() ** 2 * blotches
    return rough / np.sqrt(np.einsum("hwc,hwc->hw", rough, rough) + 1e-12)[..., None]


def _sample(
    photo: darkroom.Shot,
    xyz: np.ndarray,
    normals: np.ndarray,
    mask: np.ndarray,
    level: float,
    rng: np.random.Generator,
) -> Sample:
    color = exposed(linear_array(photo.image, is_srgb=True), mask, level * rng.lognormal(0, 0.05))
    albedo, is_labelled = photo.albedo, photo.mask & mask
    if len(rest := np.flatnonzero(mask & ~is_labelled)):
        typical = metered(color, is_labelled).mean(0) / metered(albedo, is_labelled).mean(0)
        evenly_lit = color.reshape(-1, 3)[rest] / np.maximum(typical, 1e-3)
        albedo.reshape(-1, 3)[rest] = evenly_lit.clip(0.01, _WHITE)
    weight = np.where(is_labelled, np.float32(1), np.float32(_UNLABELLED) * mask)
    return Sample(xyz, color, normals, albedo, photo.light, mask, weight)
