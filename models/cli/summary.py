"""What a command says of its input."""

import numpy as np

from pointops import io
from pointops.models.cli.inputs import Data, Settings, is_srgb
from pointops.models.inputs.frame import default_intrinsics


def describe(
    data: Data, settings: Settings, valid: np.ndarray, assumed: dict[str, str]
) -> list[str]:
    """How the input was understood, with whatever was assumed."""
    if isinstance(data, io.ScanFile):
        return describe_scan(data, int(np.count_nonzero(valid)), assumed)
    height, width = data.rgb.shape[:2]
    space = "sRGB" if is_srgb(data) else "linear"
    image = f"image       {width}x{height}, {8 * data.rgb.itemsize}-bit, read as {space}"
    image += "" if data.mask is None else ", alpha as a mask"
    if data.depth is None and not settings.estimate_depth:
        return [image, "depth       none given, so there are no normals and no light direction"]
    camera = default_intrinsics(height, width) if data.intrinsics is None else data.intrinsics
    (fx, _, cx), (_, fy, cy), _ = camera.tolist()
    depth = f"estimated by {settings.depth_model}"
    if data.depth is not None:
        measured = data.depth[valid]
        holes = 1 - len(measured) / (valid.size if data.mask is None else data.mask.sum())
        depth = (
            f"{measured.min():g} to {measured.max():g} in its own unit, {holes:.1%} holes filled"
        )
    return [
        image,
        f"depth       {depth}",
        f"intrinsics  fx={fx:g} fy={fy:g} cx={cx:g} cy={cy:g}"
        + (" (assumed: none were given)" if data.intrinsics is None else ""),
    ]


def describe_scan(scan: io.ScanFile, present: int, assumed: dict[str, str]) -> list[str]:
    count = f"{len(scan.xyz):,} points, {len(scan.xyz) - present:,} without a position"
    facts = {"cloud": count if scan.kind == "cloud" else f"{scan.kind}, as {count}"}
    if scan.viewpoint is not None:
        facts["viewpoint"] = ",".join(f"{x:g}" for x in scan.viewpoint)
    return [f"{topic:12}{text}" for topic, text in (facts | assumed).items()]
