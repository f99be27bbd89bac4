"""The models' functions give on a GPU what they give on the CPU, wherever their arguments lie."""

import numpy as np
import pytest
import torch

from pointops.models import decompose, decompose_cloud, load, relight
from pointops.models.networks.surface import tiles
from tests import shapes
from tests.cuda.checks import (
    MODELS,
    ONE_LEVEL,
    POINT_MODELS,
    assert_same_result,
    largest_difference,
)
from tests.stand_in.card import recording

pytestmark = pytest.mark.gpu
LIGHTS = [{"direction": [1, -1, -1], "color": [1, 0.8, 0.6]}, {"position": [0, -800, 500]}, {}]


def inputs_of(model, frame):
    return frame if model in POINT_MODELS else frame[:1]


def devices_of(result):
    return {layer.device.type for layer in result if layer is not None}


def assert_same_relighting(found, expected, model, lights=LIGHTS):
    for light in lights:
        relit = relight(found, model=model, **light)
        assert relit.device == found.albedo.device
        assert largest_difference(relit, relight(expected, model=model, **light)) < ONE_LEVEL


@pytest.mark.parametrize("model", MODELS)
def test_a_masked_frame_and_its_relighting(frame, model):
    mask = torch.ones(frame[1].shape, dtype=torch.bool).triu(-10)
    found, expected = (
        decompose(*inputs_of(model, frame), mask=mask, model=model, device=device)
        for device in ("cuda", "cpu")
    )
    assert devices_of(found) == {"cuda"}
    assert_same_result(found, expected)
    if model in POINT_MODELS:
        assert_same_relighting(found, expected, model)


@pytest.mark.parametrize("moved", [{0}, {1}, {2}, {0, 1, 2}], ids=["rgb", "depth", "camera", "all"])
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_any_part_of_a_frame_may_be_on_the_gpu(frame, moved, device):
    parts = [part.cuda() if index in moved else part for index, part in enumerate(frame)]
    found = decompose(*parts, device=device)
    assert devices_of(found) == {device}
    assert_same_result(found, decompose(*frame, device="cpu"))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("home", "device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_module_runs_on_the_device_asked_for_and_stays_where_it_is(frame, model, home, device):
    network, inputs = load(model).to(home), inputs_of(model, frame)
    found = decompose(*inputs, model=network, device=device)
    assert devices_of(found) == {device} and devices_of(network.parameters()) == {home}
    expected = decompose(*inputs, model=model, device="cpu")
    assert_same_result(found, expected)
    if model in POINT_MODELS:
        assert_same_relighting(found, expected, network, LIGHTS[:1])


@pytest.mark.parametrize("model", POINT_MODELS)
def test_a_cloud_and_its_relighting(cloud, model):
    settings = {"color_space": "srgb", "viewpoint": [0, -50, 0], "model": model}
    found = decompose_cloud(cloud.cuda(), **settings)
    expected = decompose_cloud(cloud, device="cpu", **settings)
    assert devices_of(found) == {"cuda"}
    assert_same_result(found, expected)
    assert_same_relighting(found, expected, model, LIGHTS[:2])


@pytest.mark.parametrize("model", POINT_MODELS)
def test_a_spilled_cloud_and_its_relighting(cloud, model, tmp_path):
    np.save(tmp_path / "cloud.npy", cloud.numpy())
    mapped = np.load(tmp_path / "cloud.npy", mmap_mode="r")
    settings = {"color_space": "srgb", "model": model}
    found = decompose_cloud(mapped, device="cuda", spill_to=tmp_path, **settings)
    expected = decompose_cloud(cloud, device="cpu", **settings)
    assert devices_of([found.albedo, found.shading, found.normals, found.light]) == {"cpu"}
    assert_same_result(found, expected)
    assert_same_relighting(found, expected, model)


@pytest.mark.parametrize("is_spilled", [False, True])
def test_a_whole_scan_in_tiles(size, monkeypatch, tmp_path, is_spilled):
    monkeypatch.setattr(tiles, "_TILE", size(7000, 500))
    monkeypatch.setattr(tiles, "_HEADINGS", 1)
    room = shapes.painted(*shapes.room(size(20_000, 1100)))
    expected = decompose_cloud(room, color_space="linear", device="cpu")
    spill_to = tmp_path if is_spilled else None
    found = decompose_cloud(room, color_space="linear", device="cuda", spill_to=spill_to)
    assert_same_result(found, expected)


def test_a_clouds_given_normals_may_be_on_either_device(cloud):
    normals = decompose_cloud(cloud, color_space="srgb", device="cpu").normals
    expected = decompose_cloud(cloud, color_space="srgb", normals=normals, device="cpu")
    for points, given in ((cloud.cuda(), normals), (cloud, normals.cuda())):
        found = decompose_cloud(points, color_space="srgb", normals=given, device="cuda")
        assert_same_result(found, expected)


@pytest.mark.parametrize("model", ["surface-net", "point-net-local", "tlpnet"])
def test_networks_that_end_in_an_exponential_keep_float32(frame, model):
    setting = torch.backends.cudnn.conv.fp32_precision
    found, expected = (
        decompose(*inputs_of(model, frame), model=model, device=device).albedo
        for device in ("cuda", "cpu")
    )
    assert largest_difference(found, expected) < ONE_LEVEL / 20
    assert torch.backends.cudnn.conv.fp32_precision == setting


@pytest.mark.stand_in
@pytest.mark.parametrize("model", ["surface-net", "point-net-local", "tlpnet"])
def test_attention_makes_no_plan_for_each_frames_shapes(frame, model):
    with recording() as record:
        decompose(*inputs_of(model, frame), model=model, device="cuda")
    assert record.launches and "cuDNN attention" not in record.launches
