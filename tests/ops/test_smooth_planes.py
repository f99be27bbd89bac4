import pytest
import torch
from torch.testing import assert_close

from pointops import smooth_planes
from tests.ops.images import PER_FRAME, SHAPES, STEPS, assert_matches_the_reference, with_holes


@pytest.mark.parametrize("shape", SHAPES)
def test_kernels_match_the_reference(kernels, shape):
    assert_matches_the_reference(kernels, smooth_planes, with_holes(2, *shape), PER_FRAME, STEPS)


def test_smoothing_removes_noise_and_keeps_slopes_and_edges(run):
    clean = 0.02 * torch.arange(60.0) + 0.05 * torch.arange(40.0)[:, None]
    clean[:, 30:] += 1
    assert_close(run(smooth_planes, clean, 0.2, [1, 2, 4]), clean)
    noisy = clean + 0.01 * torch.randn(40, 60)
    assert (run(smooth_planes, noisy, 0.2, [1, 2, 4]) - clean).std() < 0.003


def test_bad_arguments():
    image = torch.rand(3, 4, 5)
    with pytest.raises(ValueError, match="steps"):
        smooth_planes(image, 1, [0])
    with pytest.raises(ValueError, match="one per frame"):
        smooth_planes(image, torch.ones(2), [1])
