import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pointops import backproject
from pointops.models import decompose, decompose_cloud, relight
from tests.examples import sample_frame
from tests.models.test_cell_networks import relative_rms


@pytest.fixture(scope="module")
def frame():
    rgb, depth, camera = sample_frame(5)
    points = backproject(torch.tensor(depth), camera, torch.tensor(rgb)).flatten(0, 1)
    return points, decompose(rgb, depth, camera)


def test_a_shuffled_frame_gives_about_the_frames_result(frame):
    points, expected = frame
    order = torch.randperm(len(points))
    result = decompose_cloud(points[order], color_space="srgb")
    assert_close(decompose_cloud(points[order].nan_to_num(0), color_space="srgb"), result)
    valid = expected.valid.flatten()[order]
    assert result.valid.equal(valid) and not valid.all()
    assert result.points[valid].equal(points[order, :3][valid])
    assert all((layer[~valid] == 0).all() for layer in result[:6])
    albedo, normals = (x.flatten(0, 1)[order][valid] for x in (expected.albedo, expected.normals))
    assert relative_rms(result.albedo[valid], albedo) < 0.2
    assert (result.normals[valid] * normals).sum(1).median() > 0.99


@pytest.mark.parametrize("model", ["point-net", "point-net-local", "surface-net"])
@pytest.mark.parametrize(
    "axes", [[[1, 0, 0], [0, -1, 0], [0, 0, -1]], [[0, -1, 0], [0, 0, -1], [1, 0, 0]]]
)
def test_results_follow_the_clouds_coordinates(frame, model, axes):
    """OpenGL's camera, and a map with z up, in metres and millions of them from its origin."""
    points, turn = frame[0][::3].double(), torch.tensor(axes).double()
    place = torch.tensor([5e5, 5e6, 100]).double()
    moved = torch.cat([points[:, :3] / 1000 @ turn + place, points[:, 3:]], 1)
    first = decompose_cloud(points, color_space="srgb", model=model)
    second = decompose_cloud(moved, color_space="srgb", viewpoint=place, model=model)
    assert relative_rms(second.albedo, first.albedo) < 0.08
    for name, least in (("normals", 0.99), ("light", 0.95)):
        cosines = (getattr(first, name) @ turn.float() * getattr(second, name)).sum(1)
        assert cosines[first.valid].median() > least
    lamp = torch.tensor([500.0, -500, 0]).double()
    expected = relight(first, position=lamp, model=model)
    found = relight(second, position=lamp / 1000 @ turn + place, model=model)
    assert relative_rms(found, expected) < 0.1


def test_a_scan_all_around_its_viewpoint():
    xyz = F.normalize(torch.randn(5000, 3))
    result = decompose_cloud(torch.cat([xyz, xyz.abs() + 0.1], 1), color_space="linear")
    assert (result.normals * -xyz).sum(1).min() > 0.98
    assert_close(result.albedo * result.shading, xyz.abs() + 0.1)


@pytest.mark.parametrize("points", [torch.eye(6)[:1], torch.ones(40, 6), torch.rand(2, 6)])
def test_degenerate_clouds_give_finite_results(points):
    assert all(x.isfinite().all() for x in decompose_cloud(points, color_space="linear"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"color_space": None}, "color_space"),
        ({"points": torch.ones(5, 3)}, r"\(N, 6\)"),
        ({"points": torch.ones(0, 6)}, "no point"),
        ({"points": torch.full((5, 6), 200.0)}, "divide them by 255"),
        ({"points": torch.tensor([[1, 1, 1, 1, 1, torch.nan]])}, "colours hold NaN"),
        ({"viewpoint": [1, 2]}, "three finite"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        decompose_cloud(**{"points": torch.rand(5, 6), "color_space": "srgb"} | arguments)
