"""What the image filters' tests share."""

import torch
from torch.testing import assert_close

from pointops import use_reference

SHAPES = [(1, 1), (1, 9), (7, 1), (13, 38), (18, 1100)]
STEPS = [1, 2, 5, 20]
PER_FRAME = torch.tensor([0.4, 0.9])


def with_holes(*shape):
    return torch.rand(shape).where(torch.rand(shape) > 0.1, torch.nan)


def assert_matches_the_reference(kernels, function, *arguments, **options):
    with use_reference():
        expected = function(*arguments, **options)
    assert_close(kernels(function, *arguments, **options), expected, equal_nan=True)
