"""The image filters. No library has the same ones, so the peer is their plain-torch reference."""

from functools import partial

import torch

import pointops
from bench.harness import Call, Case, Contestant
from bench.inputs import Frame

NAMES = ("fill_holes", "smooth_planes", "guided_blur")
_STEPS = [1, 2, 4, 8, 4, 2, 1]


def case(name: str, frame: Frame) -> Case:
    def setup(reference: bool) -> Call:
        depth = torch.tensor(frame.depth).float()
        color = torch.tensor(frame.rgb).permute(2, 0, 1).contiguous() / 255
        arguments = {
            "fill_holes": (color, depth > 0),
            "smooth_planes": (depth, 50.0, _STEPS),
            "guided_blur": (color, color, _STEPS),
        }
        return partial(pointops.use_reference(reference)(getattr(pointops, name)), *arguments[name])

    ours = Contestant("pointops", partial(setup, False), role="ours")
    return Case(frame.size, [ours, Contestant("torch", partial(setup, True))])
