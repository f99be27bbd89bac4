"""The cases of `make gpu-check`, most important first. Tensors start and end on the device."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

import pointops
from bench import backproject, knn, training, voxel_downsample
from bench.estimate_normals import ERROR_MEANING, angle_error
from bench.folded import folded_copy
from bench.harness import Call, Case, Contestant
from bench.inputs import Inputs, K
from bench.network import LOCAL, MODEL, channels_first, rows_of_channels, rows_of_outputs
from bench.published import published_copy
from pointops import models

_PAIRS_AT_ONCE = 2**29  # 2 GB of distances


def cases(inputs: Inputs) -> list[Case]:
    return [
        _frame(inputs),
        _network(inputs, "float16"),
        _rgbd_to_cloud(inputs),
        _knn(inputs),
        _network(inputs, "TF32"),
        *_small_ops(inputs),
        _training(inputs),
    ]


def _ours(
    inputs: Inputs, setup: Callable[[], Call], read: Callable[[Any], Any] = lambda _: None
) -> list[Contestant]:
    def replayed() -> Call:
        call, graph = setup(), torch.cuda.CUDAGraph()
        call()
        with torch.cuda.graph(graph):
            result = call()

        def replay(inputs_kept_alive: Call = call) -> Any:
            graph.replay()
            return result

        return replay

    graph = [Contestant("pointops, CUDA graph", replayed, read, "ours")] * (inputs.device == "cuda")
    return [*graph, Contestant("pointops", setup, read, "ours")]


def _frame(inputs: Inputs) -> Case:
    frame = inputs.frame.resized(inputs.network_side, inputs.network_side)

    def setup(model: str = MODEL) -> Call:
        rgb, depth = (torch.tensor(x, device=inputs.device) for x in (frame.rgb, frame.depth))
        return partial(models.decompose, rgb, depth, frame.intrinsics, model=model)

    local = Contestant(f"pointops, {LOCAL}", partial(setup, LOCAL), role="aside")
    return Case(f"decompose, {frame.size}", [*_ours(inputs, setup), local])


def _network(inputs: Inputs, precision: str) -> Case:
    frame = inputs.frame.resized(inputs.network_side, inputs.network_side)
    half = torch.float16 if inputs.device == "cuda" else torch.bfloat16

    def prepared() -> tuple[Tensor, Tensor]:
        return models.prepare(*frame[1:], model=MODEL, device=inputs.device)

    def at_precision(network: Callable[..., Any], *clouds: Tensor) -> Call:
        torch.set_float32_matmul_precision("high")  # Conv1d uses TF32 by default
        return partial(
            torch.autocast(inputs.device, half, precision == "float16")(network), *clouds
        )

    def peer(compiled: bool) -> Call:
        network = published_copy(models.load(MODEL).to(inputs.device))
        run = torch.compile(network, options={"freezing": True}) if compiled else network
        return at_precision(lambda *clouds: run(*clouds), *channels_first(*prepared()))

    def ours() -> Call:
        return at_precision(models.load(MODEL).frozen().to(inputs.device).forward, *prepared())

    @functools.cache
    @torch.no_grad()
    def truth() -> np.ndarray:
        network = folded_copy(published_copy(models.load(MODEL).to(inputs.device)).double())
        return rows_of_channels(network(*(x.double() for x in channels_first(*prepared()))))

    contestants = [
        *_ours(inputs, ours, rows_of_outputs),
        Contestant("torch eager", partial(peer, False), rows_of_channels),
        Contestant("torch.compile", partial(peer, True), rows_of_channels),
    ]
    return Case(
        f"network, {frame.size}, {precision}",
        contestants,
        lambda result: float(np.abs(result - truth()).max()),
        "largest difference from float64",
    )


def _rgbd_to_cloud(inputs: Inputs) -> Case:
    frame, cloud = inputs.frame, inputs.frame.cloud()

    def peer() -> Call:
        points, search = torch.tensor(cloud, device=inputs.device), _cdist(cloud, inputs.device)

        def call() -> Tensor:
            neighbors = points[search()[1]]
            centered = neighbors - neighbors.mean(1, keepdim=True)
            return torch.cat(
                [torch.linalg.eigh(part.mT @ part)[1][..., 0] for part in centered.split(16384)]
            )

        return call

    setup = partial(backproject.ours, pointops.rgbd_to_cloud, frame, inputs.device)
    contestants = [
        *_ours(inputs, setup, lambda result: result.normals.cpu().numpy()[frame.measured()]),
        Contestant("cdist + topk + eigh", peer, lambda normals: normals.cpu().numpy()),
    ]
    return Case(
        f"rgbd_to_cloud, {frame.size}, k={K}", contestants, angle_error(cloud), ERROR_MEANING
    )


def _knn(inputs: Inputs) -> Case:
    rng, surface = np.random.default_rng(0), inputs.frame.cloud()
    count = 10**6 * inputs.network_side**2 // 512**2
    cloud = surface[rng.integers(len(surface), size=count)] + 0.002 * rng.standard_normal(
        (count, 3), np.float32
    )
    truth = functools.cache(lambda: KDTree(cloud).query(cloud, K, workers=-1)[0])

    def ours() -> Call:
        return partial(pointops.knn, torch.tensor(cloud, device=inputs.device), K)

    contestants = [
        *_ours(inputs, ours, lambda result: result[0].cpu().numpy()),
        Contestant(
            "cdist + topk",
            partial(_cdist, cloud, inputs.device),
            lambda result: result[0].cpu().numpy(),
        ),
        Contestant(
            "PyKeOps",
            partial(knn.in_pykeops, cloud, K, inputs.device),
            lambda result: result[0].sqrt().cpu().numpy(),
            needs=("pykeops",),
        ),
        Contestant(
            "Open3D",
            partial(knn.in_open3d, cloud, K, inputs.device),
            lambda result: np.sqrt(result[1].cpu().numpy()),
            needs=("open3d",),
        ),
    ]
    return Case(
        f"knn, {count:,} unordered points, k={K}",
        contestants,
        lambda found: float(np.abs(found - truth()).max()),
        "largest difference from float64, in metres",
    )


def _cdist(cloud: np.ndarray, device: str) -> Call:
    points = torch.tensor(cloud, device=device)

    def call() -> list[Tensor]:
        chunks = points.split(_PAIRS_AT_ONCE // len(points))
        nearest = [torch.cdist(chunk, points).topk(K, largest=False) for chunk in chunks]
        return [torch.cat(part) for part in zip(*nearest, strict=True)]

    return call


def _small_ops(inputs: Inputs) -> list[Case]:
    frame, device, cloud = inputs.frame, inputs.device, inputs.frame.cloud()

    def voxels() -> Call:
        return partial(
            pointops.voxel_downsample, torch.tensor(cloud, device=device), voxel_downsample.VOXEL
        )

    projected = _ours(inputs, partial(backproject.ours, pointops.backproject, frame, device))
    return [
        Case(
            f"backproject, {frame.size}",
            [*projected, Contestant("torch", partial(backproject.in_torch, frame, device))],
        ),
        Case(
            f"voxel_downsample, {len(cloud):,} points",
            [
                Contestant("pointops", voxels, role="ours"),
                Contestant(
                    "torch",
                    partial(voxel_downsample.in_torch, cloud, voxel_downsample.VOXEL, device),
                ),
            ],
        ),
    ]


def _training(inputs: Inputs) -> Case:
    case = training.case(inputs, (8, inputs.network_side**2 // 64), half=True)
    return replace(case, name=f"training, {case.name}")
