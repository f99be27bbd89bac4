"""Forward and backward through all three sub-nets, from fresh weights, with no optimiser step."""

import os
import resource
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs
from bench.published import published_copy
from pointops import models

SUITE = Suite()


def cases(inputs: Inputs) -> list[Case]:
    points = inputs.network_side**2
    shapes = [(8, points // 64), (64, max(points // 1024, 1)), (2, points // 2)]
    return [
        case(inputs, shape, half)
        for shape in shapes
        for half in (False, True)
        if not (half and shape[0] == 2)
    ]


def case(inputs: Inputs, shape: tuple[int, int], half: bool) -> Case:
    def batch() -> list[Tensor]:
        """Random points from as many different bands of the frame as there are clouds."""
        torch.manual_seed(0)
        points, normals = models.prepare(*inputs.frame[1:], model="point-net", device="cpu")
        starts = torch.linspace(0, len(points) // 2, shape[0]).long()[:, None]
        rows = starts + torch.randint(len(points) // 2, shape)
        return [points[rows].to(inputs.device), normals[rows].to(inputs.device)]

    def step(network: Callable[..., Any], module: nn.Module, clouds: list[Tensor]) -> Call:
        module.to(inputs.device)

        @torch.enable_grad()
        def call() -> None:
            module.zero_grad()
            with torch.autocast(inputs.device, torch.bfloat16, enabled=half):
                outputs = network(*clouds)
            torch.stack(
                [(output.float() - 0.5).square().mean() for output in outputs]
            ).sum().backward()

        return call

    def ours() -> Call:
        clouds, model = batch(), models.PoIntNet()
        return step(model, model, clouds)

    def peer(compiled: bool) -> Call:
        if inputs.device == "cpu":
            _fail_before_memory_runs_out()
        clouds, network = [x.mT.contiguous() for x in batch()], published_copy(models.PoIntNet())
        return step(torch.compile(network) if compiled else network, network, clouds)

    return Case(
        f"{shape[0]} x {shape[1]:,} points, {'bfloat16 autocast' if half else 'float32'}",
        [
            Contestant("pointops", ours, role="ours"),
            Contestant("torch eager", partial(peer, False)),
            Contestant("torch.compile", partial(peer, True)),
        ],
    )


def _fail_before_memory_runs_out() -> None:
    limit = int(0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
