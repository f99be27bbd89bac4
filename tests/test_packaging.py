"""An sdist builds, in isolation, into a wheel that works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import SAMPLE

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
import pointops.models, _pointops_cpu_baseline as kernels
from pointops.io import read_depth, read_image
assert pointops.__file__.startswith("{site}") and kernels.__file__.startswith("{site}")
rgb, depth = read_image("{SAMPLE}/rgb.jpg").rgb, read_depth("{SAMPLE}/depth.png")
result = pointops.models.decompose(rgb[::40, ::40], depth[::40, ::40], device="cpu")
assert result.albedo.mean() > 0.1
assert pointops.models.decompose(rgb, device="cpu").albedo.mean() > 0.1
"""
    subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": str(site)},
        cwd=tmp_path,
        check=True,
    )
