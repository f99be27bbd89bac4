"""PoInt-Net with the shipped weights, from prepared points and normals to its three outputs."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bench import runtimes
from bench.folded import folded_copy
from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs
from bench.published import Published, published_copy
from pointops import models

SUITE = Suite()
MODEL, DEFAULT = "point-net", "surface-net"
Source = Callable[[], tuple[Tensor, Tensor]]


def cases(inputs: Inputs) -> list[Case]:
    def prepared(side: int) -> tuple[Tensor, Tensor]:
        return models.prepare(*inputs.frame.resized(side, side)[1:], model=MODEL, device="cpu")

    side, small = inputs.network_side, max(inputs.network_side // 8, 1)
    return [
        case(f"{side}x{side} frame", partial(prepared, side), inputs),
        case(f"{side**2:,} uniform random points", partial(uniform, 1, side**2), inputs),
        case(f"{small}x{small} frame", partial(prepared, small), inputs),
    ]


def uniform(clouds: int, count: int) -> tuple[Tensor, Tensor]:
    values = torch.rand((clouds, count, 9), generator=torch.Generator().manual_seed(0)).squeeze(0)
    values[..., :3] = 2 * values[..., :3] - 1
    return values[..., :6].contiguous(), F.normalize(2 * values[..., 6:] - 1, dim=-1)


def case(name: str, source: Source, inputs: Inputs) -> Case:
    def peer(
        label: str, build: Callable[[Published, tuple[Tensor, ...]], Any], **options: Any
    ) -> Contestant:
        def setup() -> Call:
            example = channels_first(*source())
            return partial(build(published_copy(models.load(MODEL)), example), *example)

        return Contestant(label, setup, rows_of_channels, **options)

    def ours(frozen: bool) -> Call:
        model = models.load(MODEL)
        return partial(model.frozen() if frozen else model, *source())

    @functools.cache
    @torch.no_grad()
    def truth() -> np.ndarray:
        network = folded_copy(published_copy(models.load(MODEL)).double())
        return rows_of_channels(network(*(x.double() for x in channels_first(*source()))))

    openvino = partial(runtimes.openvino, threads=inputs.threads)
    with_openvino = ("onnx", "openvino")
    contestants = [
        Contestant("pointops, frozen", partial(ours, True), rows_of_outputs, "ours"),
        Contestant("pointops", partial(ours, False), rows_of_outputs, "ours"),
        peer("torch eager", lambda network, _: network),
        peer(
            "torch.compile", lambda network, _: torch.compile(network, options={"freezing": True})
        ),
        peer(
            "ONNX Runtime",
            partial(runtimes.onnx_runtime, threads=inputs.threads),
            needs=("onnx", "onnxruntime"),
        ),
        peer("OpenVINO", openvino, needs=with_openvino),
        peer(
            "OpenVINO, bfloat16",
            partial(openvino, precision="bf16"),
            role="aside",
            needs=with_openvino,
        ),
        peer("folded by hand, torch", lambda network, _: folded_copy(network), role="aside"),
        peer(
            "folded by hand, OpenVINO",
            lambda network, _: folded_copy(network, openvino),
            role="aside",
            needs=with_openvino,
        ),
    ]
    return Case(
        name,
        contestants,
        lambda result: float(np.abs(result - truth()).max()),
        "largest difference from float64, over all three outputs",
    )


def channels_first(*rows: Tensor) -> tuple[Tensor, ...]:
    return tuple(x.view(-1, *x.shape[-2:]).mT.contiguous() for x in rows)


def rows_of_outputs(outputs: Any) -> np.ndarray:
    return torch.cat(list(outputs), 1).double().cpu().numpy()


def rows_of_channels(outputs: Any) -> np.ndarray:
    return rows_of_outputs(x[0].T for x in outputs)
