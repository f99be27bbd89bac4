import pytest
import torch

from pointops import fill_holes
from tests.examples import assert_identical
from tests.ops.images import SHAPES, assert_matches_the_reference, with_holes


@pytest.mark.parametrize("shape", SHAPES)
def test_kernels_match_the_reference(kernels, shape):
    holed = with_holes(2, *shape)
    image = torch.rand(2, 3, *shape).where(holed[:, None] > 0.4, torch.nan)
    assert_matches_the_reference(kernels, fill_holes, image, 3 * holed - 1.2)


def test_fill_keeps_known_pixels_and_stays_within_their_range(run):
    image, known = 2 + torch.rand(1, 33, 50), torch.rand(33, 50) < 0.3
    known[5:30, 10:45] = False
    filled = run(fill_holes, image.where(known, torch.nan), known)
    assert_identical(filled[:, known], image[:, known])
    assert filled.min() >= 2 and filled.max() <= 3
    assert (run(fill_holes, image, torch.zeros(33, 50)) == 0).all()


def test_bad_arguments():
    image = torch.rand(3, 4, 5)
    with pytest.raises(ValueError, match="weight"):
        fill_holes(image, torch.ones(5, 4))
