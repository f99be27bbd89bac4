from pathlib import Path

import numpy as np
import pytest
import torch

from pointops import estimate_normals
from pointops.io import encode_ply, read_cloud
from pointops.models import decompose_cloud
from pointops.models.base import chunks as stream
from pointops.models.cli import encoding, inputs, waiting
from tests.examples import exit_of

open3d = pytest.importorskip("open3d")


def opened(path):
    point = open3d.t.io.read_point_cloud(path).point
    return {name: values.numpy() for name, values in point.items()}


def test_results_keep_the_inputs_order_and_open_in_open3d(files):
    assert exit_of("decompose scan.ply --viewpoint 0,0,-9 --out out") == 0
    xyz, rgb, _ = read_cloud("scan.ply")
    points = np.hstack([xyz, rgb / np.float32(255)])
    expected = decompose_cloud(points, color_space="srgb", viewpoint=[0, 0, -9])
    for layer in ("albedo", "shading"):
        found = opened(f"out/{layer}.ply")
        np.testing.assert_array_equal(found["positions"], xyz)
        np.testing.assert_array_equal(found["normals"], expected.normals)
        np.testing.assert_allclose(found["linearG"][:, 0], getattr(expected, layer)[:, 1], 1e-5)
        assert found["colors"].mean() > 50


def test_a_frame_is_exported_with_its_measured_points(files):
    assert exit_of("decompose rgb.png --depth depth.png --format ply --out out") == 0
    ratio = opened("out/albedo.ply")["positions"][:, 2] / files[1][files[1] > 0]
    assert np.median(np.abs(ratio - 1)) < 0.01


def test_normals_face_a_pcds_own_viewpoint(files):
    rows = "".join(f"{x} {y} 1\n" for x in range(3) for y in range(3))
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 9\nHEIGHT 1\n"
    Path("a.pcd").write_text(f"{header}VIEWPOINT 0 0 7 1 0 0 0\nPOINTS 9\nDATA ascii\n{rows}")
    assert exit_of("normals a.pcd --out n.ply") == 0
    np.testing.assert_array_equal(opened("n.ply")["normals"], [[0, 0, 1]] * 9)
    assert "has no colours" in exit_of("decompose a.pcd --out out")
    assert "add --overwrite" in exit_of("normals scan.ply --out n.ply")
    assert "is an input" in exit_of("normals scan.ply --out scan.ply --overwrite")
    assert exit_of("normals scan.ply --out n.ply --overwrite --k 9") == 0
    expected = estimate_normals(torch.tensor(read_cloud("scan.ply").xyz), 9)
    np.testing.assert_array_equal(opened("n.ply")["normals"], expected)


def test_float_colours_need_a_colour_space(files):
    xyz, rgb, _ = read_cloud("scan.ply")
    Path("scan.ply").write_bytes(encode_ply(xyz, red_green_blue=rgb / 255))
    assert "--color-space" in exit_of("decompose scan.ply --out out")
    assert exit_of("decompose scan.ply --color-space linear --format npy --out out") == 0
    present = np.isfinite(xyz).all(1)
    product = np.load("out/albedo.npy") * np.load("out/shading.npy")
    np.testing.assert_allclose(product[present], rgb[present] / 255, atol=1e-5)


@pytest.mark.parametrize("source", ["scan.ply", "scan.bin --columns 6"])
def test_a_huge_cloud_stays_on_the_disk_and_gives_the_same_files(files, monkeypatch, source):
    np.hstack(read_cloud("scan.ply")[:2], dtype=np.float32).tofile("scan.bin")
    assert exit_of(f"decompose {source} --out small") == 0
    monkeypatch.setattr(inputs, "_HUGE_FILE", 0)
    for module, size in (
        (encoding, "SMALL_CHUNK"),
        (stream, "SMALL_CHUNK"),
        (waiting, "LARGE_CHUNK"),
    ):
        monkeypatch.setattr(module, size, 100)
    assert not inputs.read_scan(Path(source[:8]), None, 6).xyz.flags.writeable
    assert (
        exit_of(f"decompose {source} --out huge") == exit_of(f"normals {source} --out n.ply") == 0
    )
    assert len(list(Path("huge").iterdir())) == 3
    for name, values in opened("small/albedo.ply").items():
        found = opened("huge/albedo.ply")[name]
        np.testing.assert_allclose(found, values, atol=1 if name == "colors" else 1e-4, rtol=1e-4)


def test_16_bit_colours(files):
    xyz, rgb, _ = read_cloud("scan.ply")
    Path("deep.ply").write_bytes(encode_ply(xyz, red_green_blue=257 * rgb.astype(np.uint16)))
    for name in ("scan", "deep"):
        assert exit_of(f"decompose {name}.ply --color-space srgb --format npy --out {name}") == 0
    np.testing.assert_allclose(np.load("deep/albedo.npy"), np.load("scan/albedo.npy"), atol=1e-4)
