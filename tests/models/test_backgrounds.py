"""A subject's result does not hang on a far background, a light source or a dark ground."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pointops import backproject, decode_srgb
from pointops.models import decompose, decompose_cloud, relight
from tests.examples import sample_frame

POINT_MODELS = ["surface-net", "point-net-local", "point-net"]
MODELS = [*POINT_MODELS, "tlpnet"]


def scene(side, noise=0.0):
    """A striped, lit ball of radius 1 at z = 3, 45 pixels across whatever the frame's side."""
    camera = torch.tensor([[64.0, 0, (side - 1) / 2], [0, 64, (side - 1) / 2], [0, 0, 1]])
    rays = backproject(torch.ones(side, side), camera)
    squared = rays.square().sum(-1)
    depth = (3 - (9 - 8 * squared).sqrt()) / squared
    ball = depth.isfinite()
    normals = rays * depth[..., None] - torch.tensor([0, 0, 3])
    paint = 0.5 + 0.3 * (8 * normals).sin().sign()
    lit = paint * (0.2 + (normals @ torch.tensor([0.5, -0.5, -0.7])).relu()[..., None])
    depth[ball] += noise * torch.randn(int(ball.sum()), generator=torch.Generator().manual_seed(1))
    sky = torch.tensor([0.5, 0.7, 1]) * (1 + rays[..., 1:2] / 4)
    return lit.where(ball[..., None], sky), depth, camera, ball, rays


def split(kind, rgb, depth, camera, model):
    if kind == "frame":
        return decompose(rgb, depth, camera, color_space="linear", model=model)
    cloud = backproject(depth, camera, rgb).flatten(0, 1)
    result = decompose_cloud(cloud, color_space="linear", model=model)
    return type(result)(*(x.unflatten(0, depth.shape) for x in result[:-1]), result.view)


def change(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("kind", ["frame", "cloud"])
@pytest.mark.parametrize("model", POINT_MODELS)
@pytest.mark.parametrize(
    ("side", "distance", "is_dome"),
    [(56, 100, False), (80, 1e10, False), (120, 3e38, False), (80, 500, True)],
)
def test_a_backdrop_is_as_if_masked_and_keeps_its_place(kind, model, side, distance, is_dome):
    rgb, depth, camera, ball, rays = scene(side, noise=0.005)
    if kind == "frame":
        alone = decompose(rgb, depth, camera, color_space="linear", mask=ball, model=model)
    else:
        alone = split(kind, rgb, depth, camera, model)
    depth = depth.where(ball, distance / rays.norm(dim=-1) if is_dome else distance)
    found = split(kind, rgb, depth, camera, model)
    for layer in ("albedo", "shading", "normals", "light", "points"):
        assert_close(getattr(found, layer)[ball], getattr(alone, layer)[ball], atol=1e-4, rtol=1e-4)
    assert found.valid.all()
    assert_close(found.points[..., 2][~ball], depth[~ball])
    assert_close((found.albedo * found.shading)[~ball], rgb[~ball])
    facing = -F.normalize(rays, dim=-1) if is_dome else torch.tensor([0.0, 0, -1]).expand_as(rays)
    assert_close(found.normals[~ball], facing[~ball])
    assert relight(found, direction=[1, -1, -1], model=model).isfinite().all()


@pytest.mark.parametrize("kind", ["frame", "cloud"])
@pytest.mark.parametrize("model", POINT_MODELS)
def test_a_far_scene_keeps_its_shape_and_its_distance_changes_nothing(kind, model):
    rgb, depth, camera, ball, rays = scene(80)
    slope = F.normalize(torch.tensor([0.3, -0.4, -1]), dim=0)
    results = []
    for distance in (300, 1e4, 1e10):
        measured = depth.where(ball, -distance / (rays @ slope))
        results.append(found := split(kind, rgb, measured, camera, model))
        assert (found.points[..., 2] / measured - 1).abs().max() < 0.02
        assert (found.normals[~ball] @ slope).median() > 0.999
        outward = (rays * depth[..., None] - torch.tensor([0, 0, 3]))[ball]
        assert (found.normals[ball] * outward).sum(1).median() > 0.998  # 3.6 degrees
    assert max(change(x.albedo[ball], results[0].albedo[ball]) for x in results) < 0.005


def test_a_far_scenes_size_does_not_change_how_the_foreground_is_smoothed():
    found = []
    for side in (50, 70):  # 36 % and 67 % of background
        rgb, depth, camera, ball, rays = scene(70, noise=0.02)
        mask = F.pad(torch.ones(side, side, dtype=torch.bool), [(70 - side) // 2] * 4)
        depth = depth.where(ball, 500 / (1 + rays[..., 0] / 2))
        found.append(decompose(rgb, depth, camera, color_space="linear", mask=mask).normals[ball])
    assert (found[0] * found[1]).sum(1).quantile(0.1) > 0.999


def test_a_sky_is_found_behind_ground_that_reaches_the_horizon():
    rgb, _, camera, _, rays = scene(80)
    ground = rays[..., 1] > 0
    depth = (1.5 / rays[..., 1]).where(ground, 300)  # the last row of ground is at 192
    found = decompose(rgb, depth, camera, color_space="linear")
    alone = decompose(rgb, depth, camera, color_space="linear", mask=ground)
    assert_close(found.albedo[ground], alone.albedo[ground])


def test_strays_at_any_distance_stay_where_they_were_measured():
    rgb, depth, camera = sample_frame(2)
    depth = torch.tensor(depth).float()
    plain = decompose(rgb, depth, camera)
    strays = {(50, 60): 1e-6, (120, 200): 1e12, (201, 33): 3e38}
    for pixel, distance in strays.items():
        depth[pixel] = distance
    found = decompose(rgb, depth, camera)
    assert_close(
        torch.stack([found.points[x][2] for x in strays]),
        torch.tensor([*strays.values()]),
        atol=0,
        rtol=0.01,
    )
    assert change(found.albedo, plain.albedo) < 0.01


@pytest.mark.parametrize("model", POINT_MODELS)
def test_depth_of_every_magnitude_gives_finite_results(model):
    depth = 10 ** (76 * torch.rand(30, 40) - 38)
    result = decompose(torch.rand(30, 40, 3), depth, color_space="linear", model=model)
    assert all(layer.isfinite().all() for layer in result)


def by_every_path(rgb, depth, camera, model):
    if model == "tlpnet":
        return [decompose(rgb, color_space="linear")]
    return [split(kind, rgb, depth, camera, model) for kind in ("frame", "cloud")]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("side", "value"), [(3, 1e4), (3, 1e9), (6, 60), (30, 1e3)])
def test_a_light_source_changes_no_scale_and_goes_to_the_shading(model, side, value):
    rgb, depth, camera = sample_frame(6)
    rgb, depth = decode_srgb(torch.tensor(rgb) / 255), torch.tensor(depth).float().clamp(min=900)
    plain = by_every_path(rgb, depth, camera, model)
    sun, away = (slice(2, 2 + side), slice(2, 2 + side)), slice(45, None)
    rgb[sun] = value
    for found, expected in zip(by_every_path(rgb, depth, camera, model), plain, strict=True):
        product = found.albedo * found.shading
        assert 0.9 < (product / (expected.albedo * expected.shading))[away].nanmedian() < 1.1
        assert 0.75 < (found.albedo / expected.albedo)[away].nanmedian() < 1.25
        assert found.albedo.max() < 1.5 and product[sun].median() > 0.2 * value
        if model in ("surface-net", "point-net-local"):
            assert_close(product, rgb, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("side", "ground"), [(6, 2e-3), (20, 1e-5), (20, 8e-3), (40, 2e-3)])
def test_a_small_object_on_a_dark_ground_sets_the_scales(model, side, ground):
    rgb = ground * (1 + 0.3 * torch.randn(100, 120, 3)).relu()
    lit = (slice(40, 40 + side), slice(50, 50 + side))
    rgb[lit] = 0.3 + 0.4 * torch.rand(side, side, 3)
    camera = [[60, 0, 59.5], [0, 60, 49.5], [0, 0, 1]]
    for found in by_every_path(rgb, torch.ones(100, 120), camera, model):
        assert 0.35 < found.albedo[lit].mean() < 0.45
        assert_close((found.albedo * found.shading)[lit].mean(), rgb[lit].mean(), atol=0, rtol=0.03)


def test_a_dim_scene_is_not_taken_for_a_dark_ground():
    rgb, depth, camera = sample_frame(6)
    rgb = decode_srgb(torch.tensor(rgb) / 255) ** 2  # its bright parts tail off
    first, second = (decompose(x, depth, camera, color_space="linear") for x in (rgb, rgb / 1000))
    assert change(second.albedo, first.albedo) < 1e-3
