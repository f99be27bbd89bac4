"""Writes this folder's frame: one of our procedural rooms, with a simulated depth sensor."""

from pathlib import Path

import cv2
import numpy as np

from pointops.io import encode_png
from pointops.models.data.render import render
from pointops.models.display.pictures import of_linear

SEED = 2_000_000_008  # among the test seeds, so training never sees it

if __name__ == "__main__":
    folder = Path(__file__).parent
    scene = render(SEED, 480, 640, rays=24, rooms=1, sensors=1)
    cv2.imwrite(str(folder / "rgb.jpg"), of_linear(scene.image)[..., ::-1])
    (folder / "depth.png").write_bytes(encode_png((1000 * scene.depth).round().astype(np.uint16)))
    np.savetxt(folder / "intrinsics.txt", scene.intrinsics, "%.3f")
