import pytest
import torch

from pointops import guided_blur
from tests.ops.images import PER_FRAME, SHAPES, STEPS, assert_matches_the_reference, with_holes


@pytest.mark.parametrize("shape", SHAPES)
def test_kernels_match_the_reference(kernels, shape):
    image, guide = torch.rand(2, 3, *shape), with_holes(2, 2, *shape)
    assert_matches_the_reference(kernels, guided_blur, image, guide, STEPS, strength=PER_FRAME)
    assert_matches_the_reference(kernels, guided_blur, image[0], image[0, :0], STEPS)


def test_blur_stops_at_the_guides_edges(run):
    side = (torch.arange(40) >= 20).float().expand(1, 30, 40)
    blurred = run(guided_blur, side + 0.1 * torch.randn(1, 30, 40), 100 * side, [1, 2, 4])
    assert (blurred - side).abs().max() < 0.06


def test_bad_arguments():
    image = torch.rand(3, 4, 5)
    with pytest.raises(ValueError, match="does not match"):
        guided_blur(image, image.mT, [1])
