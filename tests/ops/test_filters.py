import pytest
import torch
from torch.testing import assert_close

from pointops import fill_holes, guided_blur, smooth_planes, use_reference
from tests.examples import assert_identical

SHAPES = [(1, 1), (1, 9), (7, 1), (13, 38), (18, 1100)]
STEPS = [1, 2, 5, 20]


def with_holes(*shape):
    return torch.rand(shape).where(torch.rand(shape) > 0.1, torch.nan)


@pytest.mark.parametrize("shape", SHAPES)
def test_kernels_match_the_reference(kernels, shape):
    image, holed = torch.rand(2, 3, *shape), with_holes(2, *shape)
    per_frame = torch.tensor([0.4, 0.9])
    calls = [
        (fill_holes, image.where(holed[:, None] > 0.4, torch.nan), 3 * holed - 1.2),
        (smooth_planes, holed, per_frame, STEPS),
        (
            lambda *args: guided_blur(*args[:2], STEPS, strength=args[2]),
            image,
            with_holes(2, 2, *shape),
            per_frame,
        ),
        (guided_blur, image[0], image[0, :0], STEPS),
    ]
    for function, *arguments in calls:
        with use_reference():
            expected = function(*arguments)
        assert_close(kernels(function, *arguments), expected, equal_nan=True)


def test_fill_keeps_known_pixels_and_stays_within_their_range(run):
    image, known = 2 + torch.rand(1, 33, 50), torch.rand(33, 50) < 0.3
    known[5:30, 10:45] = False
    filled = run(fill_holes, image.where(known, torch.nan), known)
    assert_identical(filled[:, known], image[:, known])
    assert filled.min() >= 2 and filled.max() <= 3
    assert (run(fill_holes, image, torch.zeros(33, 50)) == 0).all()


def test_smoothing_removes_noise_and_keeps_slopes_and_edges(run):
    clean = 0.02 * torch.arange(60.0) + 0.05 * torch.arange(40.0)[:, None]
    clean[:, 30:] += 1
    assert_close(run(smooth_planes, clean, 0.2, [1, 2, 4]), clean)
    noisy = clean + 0.01 * torch.randn(40, 60)
    assert (run(smooth_planes, noisy, 0.2, [1, 2, 4]) - clean).std() < 0.003


def test_blur_stops_at_the_guides_edges(run):
    side = (torch.arange(40) >= 20).float().expand(1, 30, 40)
    blurred = run(guided_blur, side + 0.1 * torch.randn(1, 30, 40), 100 * side, [1, 2, 4])
    assert (blurred - side).abs().max() < 0.06


def test_bad_arguments():
    image = torch.rand(3, 4, 5)
    with pytest.raises(ValueError, match="weight"):
        fill_holes(image, torch.ones(5, 4))
    with pytest.raises(ValueError, match="steps"):
        smooth_planes(image, 1, [0])
    with pytest.raises(ValueError, match="one per frame"):
        smooth_planes(image, torch.ones(2), [1])
    with pytest.raises(ValueError, match="does not match"):
        guided_blur(image, image.mT, [1])
