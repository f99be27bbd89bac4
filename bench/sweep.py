"""Every op, layer, model and command over many sizes and kinds of input, for speed alone.

Each case also runs pointops on AVX2, against the same unrestricted peers. Only the peers that can
win take part in the largest cases.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

import pointops
from bench import (
    backproject,
    clouds,
    estimate_normals,
    fill_holes,
    frame,
    guided_blur,
    knn,
    layers,
    neighbor_max,
    network,
    rgbd_to_cloud,
    smooth_planes,
    voxel_downsample,
)
from bench.harness import Call, Case, Contestant, Plan, Suite
from bench.inputs import Inputs, K
from pointops import backend

SUITE = Suite(by_default=False, ranked=True, longest_warm_up=5)
_MEDIUM, _LARGE, _HUGE = 100_000, 2_000_000, 30_000_000
_FRAMES = [(64, 64), (240, 320), (1080, 1920), (2160, 3840)]
# Name, widths, whether pooled, and (clouds, points).
_LAYERS = [
    ("PointNet's encoder", [3, 64, 64, 64, 128, 1024], True, [(1, 256), (32, 1024), (1, 100_000)]),
    ("PointNet++, first level", [3, 64, 64, 128], True, [(256, 32), (4096, 32)]),
    ("PointNet++, second level", [131, 128, 128, 256], True, [(256, 64)]),
    ("PointPillars", [9, 64], True, [(12_000, 20)]),
    ("DGCNN's edges", [128, 64], False, [(1, 20_480)]),
    ("a segmentation head", [1088, 512, 256, 128, 13], False, [(1, 256), (4, 2048)]),
    ("a NeRF", [63, 256, 256, 256, 256, 4], False, [(1, 32_768)]),
    ("a distance field", [3, 256, 256, 256, 1], False, [(1, 100_000)]),
    ("a tiny stack", [3, 16, 16, 3], False, [(1, 256), (1, 1_000_000)]),
]
_Entry = tuple[str, Callable[[], Case], str]  # a name, its case, and a pattern for the peers


def cases(inputs: Inputs) -> list[Plan]:
    entries = [*_on_clouds(inputs), *_on_frames(inputs), *_of_layers(inputs), *_of_models(inputs)]
    return [Plan(name, partial(_adapted, name, make, peers)) for name, make, peers in entries]


def _adapted(name: str, make: Callable[[], Case], peers: str) -> Case:
    def on_avx2(setup: Callable[[], Call]) -> Call:
        os.environ["POINTOPS_CPU"] = "avx2"
        return setup()

    found = make().contestants
    ours = [next(contestant for contestant in found if contestant.role == "ours")]
    if backend.cpu_target() == "avx512":
        ours += [replace(ours[0], name="pointops, AVX2", setup=partial(on_avx2, ours[0].setup))]
    return Case(name, ours + [c for c in found if c.role == "peer" and re.search(peers, c.name)])


def _on_clouds(inputs: Inputs) -> Iterator[_Entry]:
    sized = [(kind, _MEDIUM) for kind in clouds.KINDS]
    sized += [("terrain", count) for count in (256, 4096, _LARGE, _HUGE)]
    sources = {
        f"{count:,} of {kind}": partial(clouds.generated, kind, count) for kind, count in sized
    }

    def entry(op: str, label: str, source: Callable[[], np.ndarray], value: float) -> _Entry:
        make: Any
        make, fastest, setting = {
            "knn": (knn.case, "pykdtree|small_gicp", "k="),
            "estimate_normals": (estimate_normals.case, "small_gicp", "k="),
            "voxel_downsample": (voxel_downsample.case, "small_gicp|Open3D$|torch", "size "),
        }[op]
        peers = fastest if f"{_HUGE:,}" in label else "^(?!PyKeOps)"
        return f"{op}, {label}, {setting}{value}", lambda: make(source(), inputs, value), peers

    for label, source in (sources | clouds.files()).items():
        k = 8 if f"{_HUGE:,}" in label else K
        yield from (entry(op, label, source, k) for op in ("knn", "estimate_normals"))
        yield entry("voxel_downsample", label, source, 0.05)
    for label in (f"{_MEDIUM:,} of lidar", f"{_MEDIUM:,} of volume"):
        for k in (4, 32, 64, 128):
            yield from (entry(op, label, sources[label], k) for op in ("knn", "estimate_normals"))
        yield entry("voxel_downsample", label, sources[label], 0.001)
    for shape in ((8, 4096), (256, 1024), (256, 64)):
        for op in (knn, estimate_normals):
            name = f"{op.__name__.removeprefix('bench.')}, {shape[0]} clouds of {shape[1]}, k={K}"
            yield name, partial(_batched, op.case, inputs, shape), "^(?!PyKeOps)"
    for count, width, k in ((256, 64, 16), (_MEDIUM, 3, 32), (20_000, 256, 4)):
        source = partial(clouds.generated, "terrain", count)
        make = partial(lambda source, *rest: neighbor_max.case(source(), *rest), source, width, k)
        yield f"neighbor_max, {count:,} x {width}, k={k}", make, ""


def _batched(make: Callable[..., Case], inputs: Inputs, shape: tuple[int, int]) -> Case:
    """pointops and torch take the batch, and the other peers one cloud at a time."""
    batch = clouds.generated("terrain", shape[0] * shape[1]).reshape(*shape, 3)
    each = zip(*(make(cloud, inputs, K).contestants for cloud in batch), strict=True)

    def in_turn(alike: tuple[Contestant, ...]) -> Call:
        calls = [contestant.setup() for contestant in alike]
        return lambda: [call() for call in calls]

    whole = {
        c.name: c for c in make(batch, inputs, K).contestants if c.name in ("pointops", "torch")
    }
    looped = [replace(alike[0], setup=partial(in_turn, alike)) for alike in each]
    return Case("", [whole.get(contestant.name, contestant) for contestant in looped])


def _on_frames(inputs: Inputs) -> Iterator[_Entry]:
    def entry(op: str, size: tuple[int, int], make: Callable[..., Case], peers: str = "") -> _Entry:
        return f"{op}, {size[1]}x{size[0]}", lambda: make(inputs.frame.resized(*size)), peers

    for size in _FRAMES:
        yield entry("backproject", size, backproject.case)
        fastest = "small_gicp" if size[0] > 1000 else ""
        yield entry(
            f"rgbd_to_cloud, k={K}", size, partial(rgbd_to_cloud.case, inputs=inputs), fastest
        )
    for k in (4, 32, 64, 128):
        make = partial(rgbd_to_cloud.case, inputs=inputs, k=k)
        yield entry(f"rgbd_to_cloud, k={k}", _FRAMES[1], make)
    for suite in (fill_holes, smooth_planes, guided_blur):
        name = suite.__name__.removeprefix("bench.")
        yield from (entry(name, size, suite.case) for size in _FRAMES[:3:2])


def _of_layers(inputs: Inputs) -> Iterator[_Entry]:
    for name, widths, pooled, shapes in _LAYERS:
        for shape in shapes:
            for train in (False, True):
                label = f"{'training' if train else 'inference'}, {name}, {shape[0]} x {shape[1]:,}"
                yield label, partial(layers.case, inputs, widths, pooled, shape, train), ""


def _of_models(inputs: Inputs) -> Iterator[_Entry]:
    runtimes = "^(ONNX Runtime|OpenVINO)$"
    for shape in ((1, 256), (1, 1024), (1, 4096), (1, 16_384), (16, 1024), (256, 256)):
        make = partial(network.case, "", partial(network.uniform, *shape), inputs)
        yield f"point-net, {shape[0]} x {shape[1]:,} random points", make, runtimes
    for size in _FRAMES:
        for model in frame.MODELS:
            make = partial(
                lambda size, model: frame.case(inputs.frame.resized(*size), inputs, model),
                size,
                model,
            )
            yield (
                f"decompose, {model}, {size[1]}x{size[0]}",
                make,
                "" if size[0] < 1000 and model == network.MODEL else "$^",
            )
    for count in (256, _MEDIUM, _LARGE, _HUGE):
        for model in frame.MODELS[:3]:
            yield f"decompose_cloud, {model}, {count:,}", partial(_whole_cloud, model, count), ""


def _whole_cloud(model: str, count: int) -> Case:
    def setup() -> Call:
        xyz = torch.from_numpy(clouds.generated("terrain", count))
        points = torch.cat([xyz, (xyz * (9 / xyz.max())).sin().mul_(0.4).add_(0.5)], 1)
        return partial(pointops.models.decompose_cloud, points, color_space="srgb", model=model)

    return Case("", [Contestant("pointops", setup, role="ours")])
