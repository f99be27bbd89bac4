import pytest
import torch
from torch.testing import assert_close

from pointops import use_reference
from pointops.models import PoIntNet, decompose, load, prepare, save
from pointops.models.base import chunks
from tests.examples import assert_identical, sample_frame


@pytest.fixture(scope="module", params=["surface-net", "point-net-local"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return load(name).frozen()


def inputs(stride=16):
    return prepare(*sample_frame(stride))


def relative_rms(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_is_no_larger_than_point_net(model):
    assert sum(x.numel() for x in model.parameters()) < sum(
        x.numel() for x in PoIntNet().parameters()
    )


def test_kernels_agree_with_the_reference(kernels, name):
    model, cloud = load(name), inputs(kernels.size(12, 48))
    with use_reference(), torch.no_grad():
        expected = model(*cloud)
    assert_close(kernels(model.frozen(), *cloud), expected, atol=1e-3, rtol=1e-3)


def test_the_order_of_the_points_does_not_matter(model):
    points, normals = inputs()
    order = torch.randperm(len(points))
    expected = [layer[order] for layer in model(points, normals)]
    assert_close(list(model(points[order], normals[order])), expected, atol=1e-3, rtol=1e-3)


def test_batches_chunks_and_absent_points_change_nothing(model, monkeypatch):
    points, normals = inputs()
    first, second = model(points[:500], normals[:500]), model(points[500:], normals[500:])
    monkeypatch.setattr(chunks, "SMALL_CHUNK", 333)
    gap = torch.full((7, 6), torch.nan)
    packed = model(torch.cat([points, gap]), torch.cat([normals, gap[:, :3]]), [0, 500, 500, 1207])
    for found, *parts in zip(packed, first, second, strict=True):
        assert_close(found, torch.cat([*parts, torch.zeros(7, 3)]), atol=1e-4, rtol=1e-4)
    stacked = model(points[:1000].view(2, 500, 6), normals[:1000].view(2, 500, 3))
    assert_close(stacked.albedo[0], first.albedo, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [0, 3])
def test_a_cloud_with_no_present_point_gives_zeros(model, count):
    result = model(torch.full((count, 6), torch.nan), torch.zeros(count, 3))
    assert_identical(list(result), [torch.zeros(count, 3)] * 3)


def test_checkpoints_round_trip(tmp_path, name):
    model = load(name)
    save(model, tmp_path / "model.safetensors")
    again = load(tmp_path / "model.safetensors")
    assert_identical(again.state_dict(), model.state_dict())
    assert again.preparation == model.preparation and again.preparation.perspective


def test_the_default_model_returns_the_image_at_any_resolution():
    rgb, depth, camera = sample_frame(2)
    linear = torch.tensor(rgb / 255).float() ** 2.2
    whole = decompose(linear, depth, camera, color_space="linear")
    assert relative_rms(whole.albedo * whole.shading, linear) < 1e-4
    half = decompose(linear[::2, ::2], *sample_frame(4)[1:], color_space="linear")
    assert relative_rms(half.albedo, whole.albedo[::2, ::2]) < 0.05
