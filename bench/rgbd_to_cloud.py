"""pointops starts from the frame; the peers get its points ready made, and only find normals."""

from functools import partial

import pointops
from bench.backproject import ours
from bench.estimate_normals import ERROR_MEANING, angle_error, peers
from bench.harness import Case, Contestant, Suite
from bench.inputs import Frame, Inputs, K

SUITE = Suite()


def cases(inputs: Inputs) -> list[Case]:
    return [case(frame, inputs) for frame in inputs.frames()]


def case(frame: Frame, inputs: Inputs, k: int = K) -> Case:
    cloud = frame.cloud()
    fused = Contestant(
        "pointops",
        partial(ours, partial(pointops.rgbd_to_cloud, k=k), frame),
        lambda result: result.normals.cpu().numpy()[frame.measured()],
        "ours",
    )
    return Case(
        f"{frame.size}, k={k}",
        [fused, *peers(cloud, inputs, k)],
        angle_error(cloud, k),
        ERROR_MEANING,
    )
