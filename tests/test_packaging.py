"""An sdist builds, in isolation, into a wheel that works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from pointops.models import decompose
from tests.examples import SAMPLE, sample_frame

pytestmark = pytest.mark.packaging


def test_sdist_to_wheel_to_result(tmp_path):
    # Unoptimised and CPU-only, for speed: `make` has just built the real thing from the checkout.
    quick = os.environ | {"CXXFLAGS": "-O0", "POINTOPS_BUILD_CUDA": "0"}
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path], env=quick, check=True)
    listed = subprocess.check_output(["tar", "-tf", next(tmp_path.glob("*.tar.gz"))], text=True)
    assert all(str(path) in listed for path in Path("csrc").rglob("*.*"))

    site = tmp_path / "site"
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel], check=True
    )
    assert {path.name for path in site.iterdir() if path.is_dir() and "-" not in path.name} == {
        "bin",
        "pointops",
    }
    assert list(site.glob("pointops/models/training/recipes/*.toml"))
    script = f"""
import torch, pointops.models, _pointops_cpu_baseline as kernels
from pointops.io import read_depth, read_image
assert pointops.__file__.startswith("{site}") and kernels.__file__.startswith("{site}")
rgb, depth = read_image("{SAMPLE}/rgb.jpg").rgb, read_depth("{SAMPLE}/depth.png")
rgb, depth = rgb[::8, ::8], depth[::8, ::8]
albedos = [pointops.models.decompose(rgb, x, device="cpu").albedo for x in (depth, None)]
torch.save(albedos, "albedos.pt")
"""
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": str(site)},
        cwd=tmp_path,
        check=True,
    )
    rgb, depth, _ = sample_frame(8)
    expected = [decompose(rgb, x).albedo for x in (depth, None)]
    assert_close(torch.load(tmp_path / "albedos.pt"), expected, atol=1e-3, rtol=0)
