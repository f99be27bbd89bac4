import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from bench.published import Published, published_copy
from pointops.models import PoIntNet, load
from tests.examples import assert_identical, with_trained_norms


def inputs(*shape):
    return torch.rand(*shape, 6), F.normalize(torch.randn(*shape, 3), dim=-1)


def test_parameter_count_is_the_papers():
    for model in (PoIntNet(), Published()):
        assert sum(parameter.numel() for parameter in model.parameters()) == 5_032_437


@pytest.mark.parametrize("weights", ["random", "point-net"])
def test_matches_the_published_formulation_in_float64(run, weights):
    model = with_trained_norms(PoIntNet()) if weights == "random" else load(weights)
    points, normals = inputs(2, run.size(600, 70))
    with torch.no_grad():
        expected = published_copy(model).double()(points.double().mT, normals.double().mT)
        found = run(model, points, normals)
    assert_close([x.double().mT for x in found], list(expected), atol=1e-4, rtol=0)


def test_absent_points_get_zeros_and_change_nothing_else(kernels):
    model, (points, normals) = load("point-net").frozen(), inputs(70)
    points[::7, 2], normals[::7] = torch.nan, torch.nan
    present = points[:, 2].isfinite()
    alone = kernels(model, points[present], normals[present])
    for output, expected in zip(kernels(model, points, normals), alone, strict=True):
        assert_identical(output[present], expected)
        assert (output[~present] == 0).all()


def test_a_nan_colour_shows(kernels):
    points, normals = inputs(40)
    points[3, 4] = torch.nan
    assert kernels(load("point-net").frozen(), points, normals).albedo.isnan().all()


def test_wrong_columns():
    with pytest.raises(ValueError, match="6 columns"):
        PoIntNet()(torch.rand(5, 3), torch.rand(5, 3))
