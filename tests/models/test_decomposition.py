import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pointops import backproject, decode_srgb, rgbd_to_cloud, use_reference
from pointops.models import PoIntNet, decompose, decompose_cloud, load, prepare, relight
from pointops.models.inputs.frame import default_intrinsics
from tests.examples import assert_identical, depth_frame


def frame(height=30, width=40):
    return torch.rand(height, width, 3) * torch.linspace(0.2, 1, width)[:, None], depth_frame(
        height, width
    )


def noisy_wall(height=240, width=320):
    """Stereo noise, coarse steps and a hole, on a plane whose normal is returned too."""
    camera, normal = (
        default_intrinsics(height, width),
        F.normalize(torch.tensor([0.3, -0.2, -1]), dim=0),
    )
    rays = rgbd_to_cloud(torch.ones(height, width), camera).points
    blotches = F.interpolate(
        torch.randn(1, 1, height // 3, width // 3), (height, width), mode="bicubic"
    )
    disparity = (-(rays @ normal) + 0.004 * blotches[0, 0]).div(0.008).round() * 0.008
    disparity[100:130, 150:190] = 0
    return 1 / disparity, camera, normal


def test_prepare_agrees_with_the_reference(kernels):
    rgb, depth = frame()
    with use_reference():
        expected = prepare(rgb, depth, color_space="srgb")
    points, normals = kernels(prepare, rgb, depth, color_space="srgb")
    assert_close(points, expected[0], atol=1e-3, rtol=0)
    assert (normals - expected[1]).abs().mean() < 1e-3


@pytest.mark.parametrize("model", ["surface-net", "point-net-local", "point-net", "tlpnet"])
@pytest.mark.parametrize(
    ("side", "ground", "space"), [(1, 0, "linear"), (20, -1e-6, "linear"), (20, 2 / 255, "srgb")]
)
def test_a_black_ground_does_not_change_the_scales(model, side, ground, space):
    rgb, depth = frame(150, 200)[0], torch.ones(150, 200)
    lit = torch.zeros_like(depth, dtype=torch.bool)
    lit[71 : 71 + side, 103 : 103 + side] = True
    rgb[~lit] = ground
    results = [decompose(rgb, depth, color_space=space, model=model)]
    if model != "tlpnet":
        cloud = backproject(depth, default_intrinsics(150, 200), rgb).flatten(0, 1)
        results.append(decompose_cloud(cloud, color_space=space, model=model))
    color = decode_srgb(rgb[lit]) if space == "srgb" else rgb[lit]
    for result in results:
        albedo, shading = (layer.view_as(rgb)[lit] for layer in result[:2])
        assert 0.35 < albedo.mean() < 0.45
        assert_close((albedo * shading).mean(), color.mean(), atol=0, rtol=0.02)


def test_a_callers_autocast_changes_nothing():
    rgb, depth = frame()
    cloud = backproject(depth, default_intrinsics(30, 40), rgb).flatten(0, 1)

    def results():
        of_cloud = decompose_cloud(cloud, color_space="linear")
        of_frame, of_photo = (decompose(rgb, x, color_space="linear") for x in (depth, None))
        return of_cloud[:4], of_frame[:4], of_photo[:2], relight(of_cloud, direction=[1, 2, -3])

    with torch.autocast("cpu", torch.bfloat16):
        found = results()
    assert_close(found, results(), atol=0, rtol=0)


def test_units_and_exposure_do_not_change_the_albedo():
    rgb, depth = frame()
    first = decompose(rgb, depth, color_space="linear")
    second = decompose(rgb / 3, depth.double() / 1000, color_space="linear")
    assert (second.albedo - first.albedo).norm() < 2e-3 * first.albedo.norm()
    assert (3 * second.shading - first.shading).abs().mean() < 1e-3


def test_result_is_on_the_inputs_scale_with_holes_filled(kernels):
    rgb, depth = frame(*kernels.size((30, 40), (9, 12)))
    result = kernels(decompose, 7 * rgb, depth, color_space="linear", device=kernels.device)
    assert_identical(result.valid, depth.int() > 0)
    assert_close((result.albedo * result.shading).mean(), 7 * rgb.mean(), rtol=0.03, atol=0)
    assert result.shading.min() >= 0
    assert result.shading[~result.valid].mean() > 0.3 * result.shading.mean()
    for directions in (result.normals, result.light):
        assert_close(directions.norm(dim=-1), torch.ones(depth.shape))


def test_noise_and_steps_do_not_print_into_the_shading():
    depth, camera, normal = noisy_wall()
    raw = rgbd_to_cloud(depth, camera).normals
    result = decompose(torch.full((*depth.shape, 3), 128, dtype=torch.uint8), depth, camera)
    assert (raw @ normal).acos().rad2deg().nanmedian() > 8
    assert (result.normals @ normal).clamp(max=1).acos().rad2deg().quantile(0.95) < 2
    shading = result.shading.mean(-1)[None]
    ripple = shading[:, 7:-7, 7:-7] / F.avg_pool2d(shading, 15, 1) - 1
    assert ripple.std() < 0.005


def test_clean_depth_keeps_its_shape_and_its_edges():
    camera = torch.tensor([[200.0, 0, 79.5], [0, 200, 59.5], [0, 0, 1]])
    rays = rgbd_to_cloud(torch.ones(120, 160), camera).points
    squared = rays.square().sum(-1)
    ball = (5 - (25 - 24 * squared).sqrt()) / squared  # radius 1, at z = 5, before a wall
    expected = (rays * ball[..., None] - torch.tensor([0, 0, 5])).where(
        ball[..., None] > 0, torch.tensor([0, 0, -1])
    )
    normals = prepare(torch.zeros(120, 160, 3, dtype=torch.uint8), ball.nan_to_num(9), camera)[1]
    errors = (normals * expected.flatten(0, 1)).sum(1).clamp(max=1).acos().rad2deg()
    assert errors.quantile(0.9) < 2


def test_pixels_outside_the_mask_have_no_effect():
    rgb, depth = frame()
    mask = torch.zeros(30, 40, dtype=torch.bool)
    mask[4:25, 8:30] = True
    first = decompose(rgb, depth, color_space="linear", mask=mask)
    other_rgb, other_depth = rgb.where(mask[..., None], torch.nan), depth.float().where(mask, 5)
    assert_identical(decompose(other_rgb, other_depth, color_space="linear", mask=mask), first)
    assert all((layer[~mask] == 0).all() for layer in first[:-1])


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 2), (50, 3)])
@pytest.mark.parametrize("level", [0, 255])
def test_tiny_and_blank_frames_give_finite_results(shape, level):
    result = decompose(np.full((*shape, 3), level, np.uint8), np.ones(shape))
    assert all(layer.isfinite().all() and layer.shape[:2] == shape for layer in result[:-1])


def test_arrays_views_names_and_modules_agree():
    rgb, depth = (255 * frame()[0]).byte(), frame()[1]
    expected = decompose(rgb, depth)
    bgr = rgb.numpy()[..., ::-1].copy()
    bgr.flags.writeable = False
    assert_identical(decompose(bgr[..., ::-1], depth.numpy().astype(">u2")[..., None]), expected)
    assert_close(decompose(rgb, depth, model=load()), expected, atol=1e-4, rtol=1e-4)
    light = decompose(rgb, depth, model="point-net-local").light.flatten(0, 1)
    prepared = prepare(rgb, depth, model="point-net-local")
    assert_close(light, load("point-net-local")(*prepared).light, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rgb": np.ones((4, 5, 3), np.float32)}, "color_space"),
        ({"rgb": np.ones((4, 5, 3), np.uint16)}, "color_space"),
        ({"rgb": np.full((4, 5, 3), np.nan), "color_space": "linear"}, "NaN"),
        ({"rgb": np.ones((3, 4, 5), np.uint8)}, r"\(H, W, 3\)"),
        ({"color_space": "rgb"}, "color_space"),
        ({"depth": None, "model": "point-net"}, "needs depth"),
        ({"depth": np.ones((5, 4))}, r"\(4, 5\)"),
        ({"depth": np.zeros((4, 5))}, "no measured pixel"),
        ({"mask": np.zeros((4, 5))}, "inside the mask"),
        ({"model": PoIntNet()}, "training mode"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        decompose(**{"rgb": np.ones((4, 5, 3), np.uint8), "depth": np.ones((4, 5))} | arguments)
