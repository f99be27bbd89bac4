"""The commands write on a GPU what they write on the CPU."""

import json
import math

import cv2
import numpy as np
import pytest

from bench.sensors import FRAMES
from pointops import io, scale_intrinsics
from tests.cuda.checks import MODELS, ONE_LEVEL, POINT_MODELS, largest_difference
from tests.examples import exit_of

pytestmark = pytest.mark.gpu
DEVICES = ("cuda", "cpu")
REDUCED_PIXELS = 5000  # emulated, "point-net" takes seconds for these


def written_frame(folder, rgb, depth, camera):
    """The paths of the image, the depth and any camera."""
    np.save(folder / "rgb.npy", rgb)
    np.save(folder / "depth.npy", depth)
    if camera is None:
        return [folder / "rgb.npy", folder / "depth.npy"]
    ((fx, _, cx), (_, fy, cy), _), (height, width) = camera.tolist(), depth.shape
    values = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "width": width, "height": height}
    (folder / "camera.json").write_text(json.dumps(values))
    return [folder / "rgb.npy", folder / "depth.npy", folder / "camera.json"]


def as_arguments(image, depth, camera=None):
    return [image, "--depth", depth, *(["--intrinsics", camera] if camera else [])]


def reduced(paths, folder):
    frame = io.read_frame(*paths)
    stride = math.ceil(math.sqrt(frame.depth.size / REDUCED_PIXELS))
    camera = frame.intrinsics
    if camera is not None:
        camera = scale_intrinsics(camera, 1 / stride, 1 / stride)
    rgb, depth = frame.rgb[::stride, ::stride], frame.depth[::stride, ::stride]
    return written_frame(folder, rgb, depth, camera)


@pytest.fixture(params=FRAMES, ids=lambda entry: entry.split()[0])
def sensor_frame(request, data):
    name, *patterns = request.param.split()
    return [next((data / "rgbd" / name).glob(pattern)) for pattern in patterns]


@pytest.mark.parametrize("model", MODELS)
def test_sensor_frames_decompose_as_on_the_cpu(
    sensor_frame, model, size, tmp_path, request, capsys
):
    is_whole = size(True, False) or request.config.getoption("--full-frames")
    paths = sensor_frame if is_whole else reduced(sensor_frame, tmp_path)
    inputs = as_arguments(*paths) if model in POINT_MODELS else paths[:1]
    for device in DEVICES:
        options = ["--model", model, "--device", device, "--format", "npy"]
        assert not exit_of(["decompose", *inputs, *options, "--out", tmp_path / device])
        assert f"{model} on {device}" in capsys.readouterr().out

    layers = ["albedo", "shading"] + (["normals", "light"] if model in POINT_MODELS else [])
    differences = {
        layer: largest_difference(*(np.load(tmp_path / x / f"{layer}.npy") for x in DEVICES))
        for layer in layers
    }
    print("in levels:", {layer: round(x / ONE_LEVEL, 3) for layer, x in differences.items()})
    assert all(difference < ONE_LEVEL for difference in differences.values())


@pytest.fixture
def frame_files(frame, tmp_path):
    return as_arguments(*written_frame(tmp_path, *frame))


@pytest.fixture
def cloud_file(frame, cloud, tmp_path):
    xyz, colors = cloud[:, :3].numpy(), frame[0].flatten(0, 1).numpy()
    (tmp_path / "scan.ply").write_bytes(io.encode_ply(xyz, red_green_blue=colors))
    return tmp_path / "scan.ply"


def assert_same_colors(*paths):
    colors = (io.read_cloud(x).rgb.copy() if x.suffix == ".ply" else cv2.imread(x) for x in paths)
    assert largest_difference(*colors) <= 1


def test_decompose_takes_the_gpu_by_default(frame_files, tmp_path, capsys):
    assert not exit_of(["decompose", *frame_files, "--out", tmp_path / "default"])
    assert "on cuda" in capsys.readouterr().out
    assert not exit_of(["decompose", *frame_files, "--device", "cpu", "--out", tmp_path / "cpu"])
    for name in ("albedo.png", "shading.png", "normals.png", "light.png"):
        assert_same_colors(tmp_path / "default" / name, tmp_path / "cpu" / name)


def test_decompose_a_folder_of_clouds(cloud_file, tmp_path):
    for device in DEVICES:
        options = ["--device", device, "--out", tmp_path / device]
        assert not exit_of(["decompose", cloud_file.with_name("*.ply"), *options])
    for name in ("albedo.ply", "shading.ply"):
        assert_same_colors(*(tmp_path / device / "scan" / name for device in DEVICES))


@pytest.mark.parametrize("light", ["--direction=1,-1,-1", "--position=0,-800,500"])
@pytest.mark.parametrize("suffix", ["png", "ply"])
def test_relight(frame_files, cloud_file, tmp_path, light, suffix):
    inputs = frame_files if suffix == "png" else [cloud_file]
    written = [tmp_path / f"{device}.{suffix}" for device in DEVICES]
    for device, path in zip(DEVICES, written, strict=True):
        assert not exit_of(["relight", *inputs, light, "--device", device, "--out", path])
    assert_same_colors(*written)


def test_normals_have_the_same_bits(cloud_file, tmp_path):
    written = [tmp_path / f"{device}.ply" for device in DEVICES]
    for device, path in zip(DEVICES, written, strict=True):
        options = ["--viewpoint", "0,-50,0", "--device", device, "--out", path]
        assert not exit_of(["normals", cloud_file, *options])
    assert written[0].read_bytes() == written[1].read_bytes()
