import sys

import numpy as np
import pytest

from pointops.io import encode_png
from pointops.models.display.pictures import to_srgb


@pytest.fixture
def frames(tmp_path):
    """Six tiny frames in the plain folder layout: a bump under a light, with a striped albedo."""
    rng = np.random.default_rng(0)
    v, u = np.mgrid[-1:1:12j, -1:1:16j]
    for number in range(6):
        folder = tmp_path / "frames" / f"frame {number}"
        folder.mkdir(parents=True)
        albedo = np.where((u * 3 + number) % 2 < 1, 0.3, 0.8)[..., None] * rng.uniform(0.5, 1, 3)
        shading = (0.6 + 0.3 * u * rng.uniform(-1, 1) - 0.1 * v)[..., None].repeat(3, 2)
        for name, values in (("image", albedo * shading), ("albedo", albedo), ("shading", shading)):
            (folder / f"{name}.png").write_bytes(encode_png(to_srgb(values)))
        (folder / "depth.png").write_bytes(
            encode_png((2000 + 300 * (u * u + v * v)).astype(np.uint16))
        )
        np.save(folder / "light.npy", np.broadcast_to([0.0, -0.6, -0.8], (12, 16, 3)))
    return tmp_path / "frames"


@pytest.fixture(autouse=True)
def _fresh_accelerator():
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
