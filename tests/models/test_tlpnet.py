import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from pointops import decode_srgb
from pointops.models import TLPNet, decompose, decompose_cloud, load, prepare, relight, save
from pointops.models.base import chunks
from pointops.models.base.resizing import stretched
from pointops.models.base.statistics import sample_rows
from pointops.models.inputs.exposure import Meter
from pointops.models.networks.tlpnet.network import ImagePreparation
from tests.examples import assert_identical, sample_frame


def linear_sample(stride):
    return decode_srgb(torch.tensor(sample_frame(stride)[0]) / 255)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_an_image_alone_goes_to_tlpnet_and_multiplies_back():
    rgb, depth, _ = sample_frame(2)
    result = decompose(rgb)
    assert result.normals is result.light is result.points is None and result.valid.all()
    assert relative_error(result.albedo * result.shading, linear_sample(2)) < 0.08
    assert_identical(decompose(rgb, depth, model="tlpnet").cpu()[:2], result[:2])
    assert_close(decompose(257 * rgb.astype(np.uint16), color_space="srgb")[:2], result[:2])


def test_a_lit_ball_loses_its_shading_and_keeps_its_stripes():
    y, x = torch.meshgrid(*[torch.linspace(-1.05, 1.05, 300)] * 2, indexing="ij")
    mask = x * x + y * y < 1
    shading = (0.5 * x - 0.3 * y + 0.8 * (1 - x * x - y * y).relu().sqrt()).relu()[..., None] + 0.05
    stripes = (9 * (x + y)).sin()[..., None] > 0.3
    albedo = torch.tensor([0.7, 0.6, 0.5]).where(stripes, torch.tensor([0.1, 0.2, 0.4]))
    result = decompose(albedo * shading, color_space="linear", mask=mask)
    for found, truth in ((result.albedo, albedo), (result.shading, shading.expand(-1, -1, 3))):
        ours, trivial = (
            1 - F.cosine_similarity(x[mask].flatten(), truth[mask].flatten(), 0)
            for x in (found, albedo * shading)
        )
        assert ours < 0.25 * trivial


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (2, 3), (17, 31), (301, 5), (3, 20011)], ids=str)
def test_any_shape(shape):
    rgb = torch.randint(1, 256, (*shape, 3), dtype=torch.uint8)
    for layers in (decompose(rgb)[:2], load("tlpnet").frozen()(rgb / 255)):
        assert all(x.shape == rgb.shape and x.isfinite().all() and x.any() for x in layers)


@pytest.mark.parametrize("black", [0.3, 0.999, 1])
def test_black_pixels_stay_bounded(black):
    image = linear_sample(4)
    image[torch.rand(image.shape[:2]) < black] = 0
    image[:40, :, 1:] = 0
    albedo, shading = decompose(image, color_space="linear")[:2]
    assert (albedo >= 0).all() and (shading >= 0).all()
    assert albedo.isfinite().all() and shading.max() <= 1e3 * image.max()
    assert not (albedo * shading)[image == 0].any()


def test_a_speck_of_light_in_a_black_image_keeps_its_value():
    rgb = np.zeros((900, 1200, 3), np.uint8)
    rgb[401:403, 702:704] = 255
    albedo, shading = decompose(rgb)[:2]
    assert_close(albedo * shading, torch.tensor(rgb / 255).float(), atol=0.2, rtol=0)
    assert albedo.max() < 1


def test_exposure_and_what_the_mask_hides_change_nothing():
    image = linear_sample(4)
    mask = torch.zeros(image.shape[:2], dtype=torch.bool)
    mask[20:90, 30:140], mask[40:50, 50:70] = True, False
    result = decompose(image, color_space="linear", mask=mask)
    hidden = (1e3 * image).where(mask[..., None], torch.nan)[10:, 25:]
    other = decompose(hidden, color_space="linear", mask=mask[10:, 25:])
    assert_close(other.albedo, result.albedo[10:, 25:], atol=1e-4, rtol=1e-4)
    assert_close(other.shading / 1e3, result.shading[10:, 25:], atol=1e-4, rtol=1e-4)
    assert not result.albedo[~mask].any() and not result.shading[~mask].any()
    assert result.valid.equal(mask)


@torch.no_grad()
def test_at_its_working_size_decompose_gives_the_modules_result(monkeypatch):
    model, image = load("tlpnet"), linear_sample(4)[:96, :96] + 0.01
    model.preparation = ImagePreparation(side=96)
    sampled = image.flatten(0, 1)[sample_rows(torch.ones(96 * 96))]
    exposed = Meter(sampled, model.preparation).exposed(image)
    monkeypatch.setattr(chunks, "_CPU_TILE", 500)
    monkeypatch.setattr(chunks, "_TILE_WIDTH", 37)
    found = decompose(image, color_space="linear", model=model.frozen())
    for ours, expected in zip(found, model(exposed), strict=False):
        assert relative_error(ours / ours.mean(), expected / expected.mean()) < 1e-4


@pytest.mark.parametrize("shape", [(50, 71), (3, 2), (1, 90)], ids=str)
def test_a_stretched_tile_is_part_of_the_resized_image(shape):
    planes, tile = torch.rand(1, 2, 5, 8), (slice(0, 40), slice(1, 200))
    whole = F.interpolate(planes, shape, mode="bilinear")
    assert_close(stretched(planes, shape, tile), whole[..., *tile])


@pytest.mark.parametrize("options", [{}, {"levels": 1}, {"pyramid": False}], ids=str)
def test_checkpoints_keep_the_ablations(tmp_path, options):
    model, image = TLPNet(**options).eval(), torch.rand(2, 20, 35, 3)
    model.preparation = ImagePreparation(side=48)
    save(model, tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert_identical(loaded(image), model(image))
    assert loaded.preparation == model.preparation


def test_what_needs_depth_says_so():
    rgb, depth, _ = sample_frame(40)
    for call, message in [
        (lambda: relight(decompose(rgb), direction=[0, 0, -1]), "with depth"),
        (lambda: relight(decompose(rgb, depth), model="tlpnet"), "only splits images"),
        (lambda: prepare(rgb, depth, model="tlpnet"), "only splits images"),
        (lambda: decompose_cloud(torch.rand(9, 6), model="tlpnet"), "only splits images"),
        (lambda: decompose(rgb, model="point-net"), "needs depth"),
        (lambda: decompose(rgb, mask=0 * depth), "no pixel"),
        (lambda: decompose(1.0 * rgb, color_space="srgb"), "divide them"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_24_megapixels_take_under_3_gb():
    script = """
import re, torch
from pointops.models import decompose
result = decompose(torch.randint(256, (4000, 6000, 3), dtype=torch.uint8), device="cpu")
assert result.albedo.shape == (4000, 6000, 3) and result.shading[-1, -1].all()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    assert 1024 * int(subprocess.check_output([sys.executable, "-c", script])) < 3e9
