"""Plain torch stacks to compare the layers with, and rows for them."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.testing import assert_close

from tests.examples import with_trained_norms


def torch_stack(widths, last=nn.ReLU):
    parts = []
    for inputs, outputs in pairwise(widths):
        parts += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return with_trained_norms(nn.Sequential(*parts[:-1], last()))


def in_float64(stack, rows):
    return copy.deepcopy(stack).double()(rows.double())


def surface(count, columns):
    """Rows near a smooth sheet, where pruning and dead units come into play."""
    return (torch.rand(count, 2) @ (3 * torch.randn(2, columns))).sin()


def assert_near(actual, expected):
    assert_close(actual.double(), expected, atol=2e-5, rtol=2e-5, equal_nan=True)
