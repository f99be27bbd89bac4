"""The cases of `make gpu-check`, most important first. Tensors start and end on the device."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

import pointops
from bench import backproject, knn, training, voxel_downsample
from bench.estimate_normals import ERROR_MEANING, angle_error
from bench.folded import folded_copy
from bench.harness import Call, Case, Contestant
from bench.inputs import Frame, Inputs, K
from bench.network import DEFAULT, MODEL, channels_first, rows_of_channels, rows_of_outputs
from bench.published import published_copy
from pointops import models

_PAIRS_AT_ONCE = 2**29  # 2 GB of distances
_VIEWS = 256  # more than one timing gets through


def cases(inputs: Inputs) -> list[Case]:
    return [
        _changing_frames(inputs),
        _frame(inputs),
        _network(inputs, "float16"),
        _rgbd_to_cloud(inputs),
        _knn(inputs),
        _network(inputs, "TF32"),
        *_small_ops(inputs),
        _training(inputs),
    ]


def sample_frame() -> Frame:
    """Read with OpenCV, since a GPU machine is often offline and lacks pointops' own decoders."""
    folder = Path(__file__).parents[1] / "sample"
    rgb = cv2.imread(folder / "rgb.jpg", cv2.IMREAD_COLOR_RGB)
    depth = cv2.imread(folder / "depth.png", cv2.IMREAD_UNCHANGED)
    assert rgb is not None and depth is not None
    return Frame("sample/rgb.jpg (rendered)", rgb, depth, np.loadtxt(folder / "intrinsics.txt"))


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


def _on_device(frame: Frame, device: str) -> tuple[Tensor, Tensor, np.ndarray]:
    rgb, depth = (torch.tensor(x, device=device) for x in (frame.rgb, frame.depth))
    return rgb, depth, frame.intrinsics


def _random_crop(frame: Frame, rng: np.random.Generator) -> Frame:
    size = np.array(frame.depth.shape)
    top, left = rng.integers(size // 8)
    bottom, right = size - rng.integers(size // 8)
    window = np.s_[top:bottom, left:right]
    shift = np.array([[0, 0, left], [0, 0, top], [0, 0, 0]])
    return Frame(frame.name, frame.rgb[window], frame.depth[window], frame.intrinsics - shift)


def _changing_frames(inputs: Inputs) -> Case:
    """Each frame has its own numbers of cells, so whatever is planned for a shape is timed too."""
    side = inputs.network_side

    def setup() -> Call:
        rng = np.random.default_rng(0)
        views = (_random_crop(inputs.frame, rng).resized(side, side) for _ in range(_VIEWS))
        frames = itertools.cycle([_on_device(view, inputs.device) for view in views])
        return lambda: models.decompose(*next(frames), model=DEFAULT, device=inputs.device)

    name = f"decompose, {DEFAULT}, {side}x{side}, a new frame each time"
    return Case(name, [Contestant("pointops", setup, role="ours")])


def _frame(inputs: Inputs) -> Case:
    frame = inputs.frame.resized(inputs.network_side, inputs.network_side)

    def setup() -> Call:
        arguments = _on_device(frame, inputs.device)
        return partial(models.decompose, *arguments, model=MODEL, device=inputs.device)

    return Case(f"decompose, {MODEL}, {frame.size}", _ours(inputs, setup))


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
