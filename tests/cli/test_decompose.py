import errno
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from pointops.io import encode_png, read_depth, read_image
from pointops.models import decompose
from tests.examples import CAMERA, exit_of

COMMAND = [
    "decompose",
    "rgb.png",
    "--depth",
    "depth.png",
    "--intrinsics",
    "camera.txt",
    "--out",
    "out",
]


def test_writes_pictures_and_says_how_it_read_its_inputs(files, capsys):
    assert exit_of(COMMAND) == 0
    names = {path.name for path in Path("out").iterdir()}
    assert names == {
        "albedo.png",
        "shading.png",
        "normals.png",
        "light.png",
        "overview.png",
        "result.json",
    }
    assert read_image("out/albedo.png").rgb.shape == (30, 40, 3)
    said = capsys.readouterr().out
    assert "40x30, 8-bit, read as sRGB" in said and "fx=50 fy=52 cx=19.5 cy=14" in said


def test_npy_holds_the_linear_values(files):
    assert exit_of([*COMMAND, "--format", "npy", "--intrinsics", "50,52,19.5,14"]) == 0
    expected = decompose(*files, CAMERA)
    for layer in ("albedo", "shading", "normals", "light"):
        np.testing.assert_array_equal(np.load(f"out/{layer}.npy"), getattr(expected, layer))


def cut(extension, keep_end=0):
    noise = np.random.default_rng(0).integers(256, size=(300, 400, 3), dtype=np.uint8)
    data = cv2.imencode(extension, noise)[1].tobytes()
    return data[: len(data) // 2] + data[len(data) - keep_end :]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rgb.png", None, "rgb.png: No such file"),
        ("depth.png", None, "depth.png: No such file"),
        ("camera.txt", None, "camera.txt: No such file"),
        ("rgb.png", lambda: b"", "rgb.png: damaged"),
        ("rgb.png", lambda: cut(".png"), "rgb.png: damaged"),
        ("rgb.png", lambda: cut(".jpg"), "rgb.png: damaged"),
        ("rgb.png", lambda: cut(".jpg", keep_end=2), "rgb.png: damaged"),
        ("rgb.png", lambda: encode_png(np.ones((30, 40, 3), np.uint16)), "--color-space"),
        (
            "depth.png",
            lambda: encode_png(np.ones((20, 40), np.uint16)),
            "is 40x20 but rgb.png is 40x30",
        ),
        ("depth.png", lambda: encode_png(np.zeros((30, 40), np.uint16)), "no measured pixel"),
        ("depth.png", lambda: encode_png(np.ones((30, 40), np.uint8)), "8-bit depth"),
        ("depth.png", lambda: Path("rgb.png").read_bytes(), "colour picture"),
        ("camera.txt", lambda: b"50 0 19.5", "found 3 numbers"),
        ("camera.txt", lambda: b"50 0 0 0 52 0 19.5 14 1", "transposed"),
        ("camera.txt", lambda: b"500 500 320 240", "another size"),
        ("camera.txt", lambda: Path("rgb.png").read_bytes(), "not a text file"),
        ("out", lambda: b"", "out: File exists"),
    ],
)
def test_a_bad_file_gets_one_line(files, capfd, name, content, message):
    Path(name).write_bytes(content()) if content else Path(name).unlink()
    line = exit_of(COMMAND)
    assert message in line and "\n" not in line
    assert capfd.readouterr() == ("", "")
    assert not Path("out").is_dir()


def test_replaces_its_own_earlier_result_but_no_other_file(files):
    assert exit_of(COMMAND) == exit_of([*COMMAND, "--format", "ply"]) == exit_of(COMMAND) == 0
    assert Path("out/albedo.ply").exists()
    Path("out/light.npy").write_text("mine")
    assert "not an earlier result" in exit_of([*COMMAND, "--format", "npy", "--overwrite"])
    for name, values in zip(("rgb.png", "depth.png"), files, strict=True):
        Path(name).write_bytes(encode_png(values[::-1]))
        assert "another input" in exit_of(COMMAND)
        assert exit_of([*COMMAND, "--overwrite"]) == 0
    assert Path("out/light.npy").read_text() == "mine" and not Path("out/albedo.ply").exists()


def test_a_full_disk_gets_one_line_and_a_rerun_mends_it(files, monkeypatch):
    writes = []

    def sync(descriptor):
        writes.append(descriptor)
        if len(writes) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", sync)
    assert exit_of(COMMAND) == "error: out/normals.png: No space left on device"
    assert not list(Path("out").iterdir())
    assert exit_of(COMMAND) == 0


def test_a_damaged_checkpoint_gets_one_line(files):
    assert "damaged" in exit_of([*COMMAND, "--model", "camera.txt"])


def test_never_replaces_an_input(files):
    Path("rgb.png").rename("albedo.png")
    assert "is an input" in exit_of(
        ["decompose", "albedo.png", "--depth", "depth.png", "--out", "."]
    )
    np.testing.assert_array_equal(read_image("albedo.png").rgb, files[0])


@pytest.mark.parametrize("number", range(4))
def test_sensor_frames_have_no_black_holes(data, tmp_path, number):
    folder = data / f"rgbd/lingbot/{number}"
    depth = folder / "raw_depth.png"
    options = ["--depth", depth, "--intrinsics", folder / "intrinsics.txt", "--out", tmp_path]
    image = next(folder.glob("rgb.*"))
    assert exit_of(["decompose", image, *options]) == 0
    is_lit_hole = (read_depth(depth) == 0) & (read_image(image).rgb.min(2) > 10)
    assert read_image(tmp_path / "shading.png").rgb[is_lit_hole].min() > 20


def test_info_names_the_back_end_in_use(capsys, monkeypatch):
    monkeypatch.setenv("POINTOPS_CPU", "baseline")
    assert exit_of(["info"]) == 0
    assert "CPU, baseline" in capsys.readouterr().out
    monkeypatch.setenv("POINTOPS_CPU", "avx9")
    assert "POINTOPS_CPU is 'avx9'" in exit_of(["info"])


def test_the_self_test_passes_and_can_fail(capsys, monkeypatch):
    assert exit_of(["info", "--check"]) == 0
    monkeypatch.setattr("pointops.voxel_downsample", lambda rows, size: torch.rand(3))
    assert exit_of(["info", "--check"]) == 1
    assert re.search("voxel_downsample +relative error", capsys.readouterr().out)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "mps"])
def test_an_unknown_device_gets_one_line(files, device):
    assert device in exit_of([*COMMAND, "--device", device])
