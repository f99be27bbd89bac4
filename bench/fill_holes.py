from functools import partial

from bench.harness import Case, Suite
from bench.images import beside_reference
from bench.inputs import Frame, Inputs
from pointops import fill_holes

SUITE = Suite(by_default=False)


def cases(inputs: Inputs) -> list[Case]:
    return [case(frame) for frame in inputs.frames()]


def case(frame: Frame) -> Case:
    return beside_reference(frame, lambda color, depth: partial(fill_holes, color, depth > 0))
