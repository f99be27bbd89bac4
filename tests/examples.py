"""Seeded inputs that several test files use."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pointops.io import read_depth, read_image, read_intrinsics

CLOUD_KINDS = ["volume", "sphere", "lattice", "clusters", "scales", "duplicates", "holes"]
CAMERA = torch.tensor([[50.0, 0, 19.5], [0, 52, 14], [0, 0, 1]])
SAMPLE = Path(__file__).parents[1] / "sample"


def cloud(kind, count, dtype=torch.float32):
    points = torch.randn(count, 3, dtype=dtype)
    if kind == "sphere":
        return F.normalize(points) + torch.tensor([0, 0, 4])
    if kind == "lattice":  # ties everywhere
        return (3 * points).round()
    if kind == "clusters":
        return 1e-3 * points + 100 * torch.randn(5, 3, dtype=dtype)[torch.randint(5, (count,))]
    if kind == "scales":
        return points * 10 ** (12 * torch.rand(count, 1, dtype=dtype) - 6)
    if kind == "duplicates":
        return points[torch.randint(count // 40 + 1, (count,))] if count else points
    if kind == "holes":
        points[torch.rand(count, 3) < 0.05] = torch.nan
        points[torch.rand(count, 3) < 0.02] = -torch.inf
    return points


def offsets_of(sizes):
    return torch.tensor([0, *np.cumsum(sizes)], dtype=torch.int64)


def depth_frame(height, width):
    """Millimetres: a noisy slanted wall with a box in front, holes and outliers."""
    v, u = torch.meshgrid(torch.arange(height) / height, torch.arange(width) / width, indexing="ij")
    depth = 1 / (1 / 1500 - u / 2500 + v / 9000) + 3 * torch.randn(height, width)
    depth[(u - 0.5).abs().maximum((v - 0.4).abs()) < 0.15] = 900
    depth[torch.rand(height, width) < 0.01] = 60000
    depth[(torch.rand(height, width) < 0.05) | ((u < 0.3) & (v > 0.7))] = 0
    return depth.to(torch.uint16)


def with_trained_norms(module):
    """Gives every batch norm its own statistics, and some negative scales."""
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.2, 1)
            norm.weight.data.normal_(0.7, 0.6)
            norm.bias.data.normal_(0, 0.3)
    return module.eval()


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def sample_frame(stride):
    """Every so many pixels of the sample's colour and depth, and their camera."""
    rgb, depth = read_image(SAMPLE / "rgb.jpg").rgb, read_depth(SAMPLE / "depth.png")
    camera = read_intrinsics(SAMPLE / "intrinsics.txt") / [[stride], [stride], [1]]
    return rgb[::stride, ::stride], depth[::stride, ::stride], camera


def exit_of(arguments):
    """Runs the command, given as a list or a line, for its exit status or its error message."""
    from pointops.models.cli import main

    with pytest.raises(SystemExit) as stop:
        main(arguments.split() if isinstance(arguments, str) else list(map(str, arguments)))
    return stop.value.code
