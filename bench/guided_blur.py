from functools import partial

from bench.harness import Case, Suite
from bench.images import STEPS, beside_reference
from bench.inputs import Frame, Inputs
from pointops import guided_blur

SUITE = Suite(by_default=False)


def cases(inputs: Inputs) -> list[Case]:
    return [case(frame) for frame in inputs.frames()]


def case(frame: Frame) -> Case:
    return beside_reference(frame, lambda color, _: partial(guided_blur, color, color, STEPS))
