"""How much a frame's albedo changes with things that should not matter.

Run as `python -m bench.invariance IMAGE DEPTH [--intrinsics FILE] [--model M]`.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
import typer
from torch import Tensor

import pointops
from pointops import io, models
from pointops.models.base.color import linear_color
from pointops.models.inputs.frame import default_intrinsics


def changes(frame: io.FrameData, model: str) -> dict[str, float]:
    """Relative RMS differences, with no scale fitted."""
    assert frame.depth is not None
    height, width = (side // 2 * 2 for side in frame.depth.shape)
    rgb = linear_color(torch.tensor(frame.rgb[:height, :width]), is_srgb=True)
    depth = torch.tensor(frame.depth[:height, :width])
    camera = default_intrinsics(height, width) if frame.intrinsics is None else frame.intrinsics

    def split(rgb: Tensor, depth: Tensor, camera: object) -> models.Decomposition:
        return models.decompose(rgb, depth, camera, color_space="linear", model=model).cpu()

    def halved(image: Tensor) -> Tensor:
        return F.avg_pool2d(image.permute(2, 0, 1), 2).permute(1, 2, 0)

    whole = split(rgb, depth, camera)
    small = split(halved(rgb), depth[::2, ::2], pointops.scale_intrinsics(camera, 0.5))
    pairs = {
        "depth unit": (split(rgb, depth.float() * whole.valid / 1000, camera).albedo, whole.albedo),
        "half exposure": (split(rgb / 2, depth, camera).albedo, whole.albedo),
        "half resolution": (small.albedo, halved(whole.albedo)),
        "albedo x shading": (whole.albedo * whole.shading, rgb),
    }
    return {name: float((x - y).norm() / y.norm()) for name, (x, y) in pairs.items()}


def main(image: Path, depth: Path, intrinsics: str | None = None, model: str = "default") -> None:
    for name, change in changes(io.read_frame(image, depth, intrinsics), model).items():
        print(f"{name:18} {change:.2%}")


if __name__ == "__main__":
    typer.run(main)
