import pytest
import torch

from bench.gpu import sample_frame
from pointops import backproject


@pytest.fixture
def frame(size):
    """The sample's colour, depth and camera, as CPU tensors."""
    return [torch.tensor(part) for part in sample_frame().resized(*size((240, 320), (30, 40)))[1:]]


@pytest.fixture
def cloud(frame):
    rgb, depth, camera = frame
    return backproject(depth, camera, rgb).flatten(0, 1)
