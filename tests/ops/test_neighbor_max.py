import pytest
import torch
from torch.testing import assert_close

from pointops import knn, neighbor_max
from tests.examples import assert_identical


def by_loops(features, indices):
    rows = [[features[i] for i in listed if 0 <= i < len(features)] for listed in indices.tolist()]
    return torch.stack([torch.stack(r).max(0).values if r else 0 * features[0] for r in rows])


@pytest.mark.parametrize("width", [1, 16, 37])
def test_values_and_gradients_with_ties_and_padding(run, dtype, width):
    features = torch.randint(-4, 0, (2, 300, width)).to(dtype).requires_grad_()
    indices = torch.randint(-100, 330, (2, 120, 3))
    weights = torch.randint(9, (2, 120, width))
    found = run(neighbor_max, features, indices)
    expected = torch.stack([by_loops(*cloud) for cloud in zip(features, indices, strict=True)])
    assert (expected == 0).any()
    assert_identical(found, expected)
    assert_identical(
        *(torch.autograd.grad((x * weights).sum(), features) for x in (found, expected))
    )


def test_nan_propagates_and_minus_infinity_is_a_value(run):
    features = torch.tensor([[1.0], [torch.nan], [2], [-torch.inf]]).repeat(1, 17)
    found = run(neighbor_max, features, torch.tensor([[0, 1, 2], [1, 2, -1], [-1, 3, -1]]))
    assert_identical(found, features[[1, 1, 3]])


def test_takes_what_knn_returns_for_packed_clouds(run):
    points = torch.rand(9, 3)
    indices = knn(points, 8, offsets=[0, 2, 2, 9]).indices
    expected = torch.cat([part.amax(0).expand_as(part) for part in points.split([2, 7])])
    assert_close(run(neighbor_max, points, indices), expected)


def test_empty_inputs(run):
    none = torch.zeros(0, 4, requires_grad=True)
    found = run(neighbor_max, none, torch.zeros(3, 2).long())
    assert_identical(found, torch.zeros(3, 4))
    found.sum().backward()
    assert run(neighbor_max, torch.ones(5, 4), torch.zeros(0, 2).long()).shape == (0, 4)


@pytest.mark.parametrize(
    "indices", [torch.zeros(3, 2), torch.zeros(3).long(), torch.zeros(3, 0).long(), [[0]]]
)
def test_bad_indices(indices):
    with pytest.raises((TypeError, ValueError), match="indices must be"):
        neighbor_max(torch.ones(5, 4), indices)
