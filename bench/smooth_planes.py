from functools import partial

from bench.harness import Case, Suite
from bench.images import STEPS, beside_reference
from bench.inputs import Frame, Inputs
from pointops import smooth_planes

SUITE = Suite(by_default=False)


def cases(inputs: Inputs) -> list[Case]:
    return [case(frame) for frame in inputs.frames()]


def case(frame: Frame) -> Case:
    return beside_reference(frame, lambda _, depth: partial(smooth_planes, depth, 50.0, STEPS))
