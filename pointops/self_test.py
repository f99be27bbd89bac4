"""A few seconds' comparison of one device's kernels with a trusted answer."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

import pointops

_Call = Callable[[torch.device, torch.dtype], Any]


def self_test(device: torch.device) -> Iterator[tuple[str, str | None]]:
    """Each check's name and any fault. A GPU is held to the CPU, and the CPU to plain torch."""
    cpu = torch.device("cpu")
    for name, (call, dtype, tolerance) in _checks(points=2500 if device == cpu else 20_000).items():
        try:
            found = tree_leaves(call(device, dtype))
            with pointops.use_reference(device == cpu):
                expected = tree_leaves(call(cpu, torch.float32))
            error = max(_relative_error(*pair) for pair in zip(found, expected, strict=True))
            yield name, None if error <= tolerance else f"relative error {error:.1e}"
        except RuntimeError as failure:
            yield name, str(failure).splitlines()[0]


def _relative_error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.detach().cpu().double(), expected.detach().double()
    error = (
        (found - expected).norm() / expected.norm() if found.shape == expected.shape else torch.inf
    )
    return float(torch.as_tensor(error).nan_to_num(torch.inf))


def _checks(points: int) -> dict[str, tuple[_Call, torch.dtype, float]]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        rows = (torch.rand(points, 2) @ torch.randn(2, 6)).sin() + 0.01 * torch.randn(points, 6)
        depth = 2 + 0.05 * torch.rand(points // 100, 100)
        lists = torch.randint(-1, points, (points, 8))
        network, stack = pointops.nn.PointNet(6, 3).eval(), pointops.nn.SharedMLPMax([6, 64, 128])
    camera = [[90, 0, 50], [0, 90, 20], [0, 0, 1]]

    def filters(device: torch.device, _: torch.dtype) -> Tensor:
        image = depth.to(device)
        image = pointops.smooth_planes(pointops.fill_holes(image[None], image > 2.01), 0.1, [1, 2])
        return pointops.guided_blur(image, 30 * image, [1, 2]) - 2

    def pool(device: torch.device, _: torch.dtype) -> list[Tensor]:
        features = rows.to(device).repeat(1, 7).requires_grad_()
        maxima = pointops.neighbor_max(features, lists.to(device))
        return [maxima, *torch.autograd.grad(maxima.square().sum(), features)]

    def infer(device: torch.device, dtype: torch.dtype) -> Tensor:
        with (
            torch.no_grad(),
            torch.autocast(
                device.type,
                torch.bfloat16 if dtype == torch.float32 else dtype,
                enabled=dtype != torch.float32,
            ),
        ):
            return network.frozen().to(device)(rows.to(device))

    def train(device: torch.device, _: torch.dtype) -> list[Tensor]:
        module = copy.deepcopy(stack).to(device)
        pooled = module(rows.to(device).view(4, -1, 6))
        weights = [parameter for parameter in module.parameters() if parameter.dim() == 2]
        return [pooled, *torch.autograd.grad(pooled.square().sum(), weights)]

    single = torch.float32
    return {
        "rgbd_to_cloud": (
            lambda device, _: pointops.rgbd_to_cloud(depth.to(device), camera),
            single,
            1e-4,
        ),
        "knn": (lambda device, _: pointops.knn(rows.to(device), 16), single, 1e-6),
        "estimate_normals": (
            lambda device, _: pointops.estimate_normals(rows.to(device)),
            single,
            1e-4,
        ),
        "voxel_downsample": (
            lambda device, _: pointops.voxel_downsample(rows.to(device), 0.1),
            single,
            1e-6,
        ),
        "neighbor_max": (pool, single, 1e-5),
        "image filters": (filters, single, 1e-4),
        "PointNet, float32": (infer, single, 1e-4),
        "PointNet, float16": (infer, torch.float16, 5e-3),
        "PointNet, bfloat16": (infer, torch.bfloat16, 3e-2),
        "training": (train, single, 1e-2),
    }
