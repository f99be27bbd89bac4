"""The benchmarks measure what they say. Speed itself is never tested."""

import json
import subprocess
import sys

import pytest
import torch

from bench.folded import folded_copy
from bench.harness import find_suites
from bench.published import Published
from pointops.examples import EXAMPLES
from pointops.io import encode_png
from tests.examples import depth_frame, with_trained_norms


@torch.no_grad()
def test_the_network_folded_by_hand_is_the_published_one():
    network = with_trained_norms(Published()).double()
    points, normals = torch.randn(2, 1, 6, 1100).double()
    torch.testing.assert_close(
        folded_copy(network)(points, normals[:, :3]), network(points, normals[:, :3])
    )


def test_every_op_has_a_suite_that_is_found():
    suites = find_suites()
    assert {name for name in EXAMPLES if name.isidentifier()} < set(suites)
    assert suites["knn"].by_default and not suites["sweep"].by_default and "harness" not in suites


def test_a_users_frame_gives_json_and_a_chart(tmp_path):
    for peer in ("matplotlib", "onnx", "onnxruntime", "pykdtree"):
        pytest.importorskip(peer)
    (tmp_path / "rgb.png").write_bytes(encode_png(torch.randint(256, (40, 48, 3)).byte().numpy()))
    (tmp_path / "depth.png").write_bytes(encode_png(depth_frame(40, 48).numpy()))
    options = [
        "--image",
        tmp_path / "rgb.png",
        "--depth",
        tmp_path / "depth.png",
        "--out",
        tmp_path / "out.json",
    ]
    options += ["--size", "16", "--seconds", "0.001", "--only", "^pointops$|pykdtree|ONNX"]
    subprocess.run([sys.executable, "-m", "bench", "knn", "network", *options], check=True)
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [len(result["rows"]) for result in results] == [2] * 4
    for ours, peer in (result["rows"] for result in results):
        assert ours["error"] < 1e-4 and peer["error"] < 1e-4
        assert ours["ratio"] == pytest.approx(peer["seconds"] / ours["seconds"])
    assert (tmp_path / "out.png").stat().st_size > 1000
