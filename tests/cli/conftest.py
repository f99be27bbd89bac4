from pathlib import Path

import numpy as np
import pytest
import torch

from pointops import backproject
from pointops.io import encode_ply, encode_png
from tests.examples import CAMERA, depth_frame


@pytest.fixture
def files(tmp_path, monkeypatch):
    """One frame in the working folder, as images and as a cloud."""
    monkeypatch.chdir(tmp_path)
    rgb, depth = torch.randint(256, (30, 40, 3), dtype=torch.uint8), depth_frame(30, 40)
    Path("rgb.png").write_bytes(encode_png(rgb.numpy()))
    Path("depth.png").write_bytes(encode_png(depth.numpy()))
    np.savetxt("camera.txt", CAMERA)
    xyz, colors = (x.flatten(0, 1).numpy() for x in (backproject(depth, CAMERA), rgb))
    Path("scan.ply").write_bytes(encode_ply(xyz, red_green_blue=colors))
    return rgb.numpy(), depth.numpy()
