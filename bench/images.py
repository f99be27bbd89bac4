"""What the filters' suites share. No library has the same ones, so the peer is their reference."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import pointops
from bench.harness import Call, Case, Contestant
from bench.inputs import Frame

STEPS = [1, 2, 4, 8, 4, 2, 1]


def beside_reference(frame: Frame, make_call: Callable[[Tensor, Tensor], Call]) -> Case:
    """`make_call` gets the frame's (3, H, W) colour and its depth."""

    def setup(reference: bool) -> Call:
        color = torch.tensor(frame.rgb).permute(2, 0, 1).contiguous() / 255
        return pointops.use_reference(reference)(
            make_call(color, torch.tensor(frame.depth).float())
        )

    ours = Contestant("pointops", partial(setup, False), role="ours")
    return Case(frame.size, [ours, Contestant("torch", partial(setup, True))])
