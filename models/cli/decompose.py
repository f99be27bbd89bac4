import io
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from pointops import models
from pointops.io import encode_png, read_depth, read_image, read_intrinsics, write_atomically
from pointops.models import pictures
from pointops.models.cli.options import ColorSpace, DeviceOption, ModelOption
from pointops.models.cli.reading import read_quietly
from pointops.models.frame import default_intrinsics

LAYERS = ("albedo", "shading", "normals", "light")


class Format(StrEnum):
    png = "png"
    npy = "npy"


def decompose(
    image: Annotated[Path, Argument(help="PNG or JPEG. Transparent pixels are left out.")],
    depth: Annotated[Path, Option(help="16-bit PNG aligned with the image, in any unit.")],
    out: Annotated[Path, Option(help="Folder for the results.")],
    intrinsics: Annotated[
        str | None, Option(help="A text file with the 3x3 camera matrix, or fx,fy,cx,cy.")
    ] = None,
    model: ModelOption = "default",
    device: DeviceOption = None,
    color_space: Annotated[
        ColorSpace | None, Option(help="Needed for 16-bit images; 8-bit ones are sRGB.")
    ] = None,
    format: Annotated[
        Format, Option(help="png is for looking at; npy holds the linear values.")
    ] = Format.png,
) -> None:
    """Split an RGB-D frame into albedo, shading, normals and light direction."""
    rgb, mask = read_quietly(read_image, image)
    depths = read_quietly(read_depth, depth)
    height, width = rgb.shape[:2]
    if depths.shape != (height, width):
        raise ValueError(
            f"{depth} is {depths.shape[1]}x{depths.shape[0]} but {image} is {width}x{height}; "
            "depth must be aligned with the image, pixel for pixel"
        )
    camera = (
        read_intrinsics(intrinsics, (height, width))
        if intrinsics
        else default_intrinsics(height, width).numpy()
    )
    targets = [*(out / f"{layer}.{format.value}" for layer in LAYERS), out / "overview.png"]
    _refuse_to_replace([image, depth, Path(intrinsics or image)], targets)

    start = time.perf_counter()
    space = color_space and color_space.value
    result = models.decompose(
        rgb, depths, camera, color_space=space, mask=mask, model=model, device=device
    )
    used = result.albedo.device
    result = models.Decomposition(*(layer.cpu() for layer in result))
    seconds = time.perf_counter() - start

    shown = pictures.of_decomposition(result)
    panels = {"image": pictures.of_image(rgb, space != "linear"), **shown}
    panels["depth"] = pictures.of_depth(depths, result.valid.numpy())
    contents = [
        encode_png(shown[layer]) if format is Format.png else _npy(getattr(result, layer).numpy())
        for layer in LAYERS
    ]
    order = ("image", "albedo", "shading", "depth", "normals", "light")
    contents.append(encode_png(pictures.labelled_grid([(name, panels[name]) for name in order], 3)))
    out.mkdir(parents=True, exist_ok=True)
    for target, content in reversed(list(zip(targets, contents, strict=True))):
        write_atomically(target, content)

    measured = depths[result.valid.numpy()]
    holes = 1 - len(measured) / (depths.size if mask is None else mask.sum())
    (fx, _, cx), (_, fy, cy), _ = camera
    print(
        f"image       {width}x{height}, {8 * rgb.itemsize}-bit, read as "
        f"{'linear' if space == 'linear' else 'sRGB'}"
        f"{'' if mask is None else ', alpha as a mask'}\n"
        f"depth       {depths.dtype}, {measured.min():g} to {measured.max():g} in its own unit, "
        f"{holes:.1%} holes filled\n"
        f"intrinsics  fx={fx:g} fy={fy:g} cx={cx:g} cy={cy:g}"
        f"{'' if intrinsics else ' (assumed: none were given)'}\n"
        f"model       {model} on {used}, {seconds:.2f} s with loading\n"
        f"wrote       {', '.join(target.name for target in targets)} in {out}"
    )


def _refuse_to_replace(inputs: list[Path], targets: list[Path]) -> None:
    for target in filter(Path.exists, targets):
        if any(path.exists() and target.samefile(path) for path in inputs):
            raise ValueError(f"{target} is an input and would be replaced; choose another --out")
        if not targets[-1].exists():  # the overview, which marks an earlier result
            raise ValueError(f"{target} exists and is not an earlier result; choose another --out")


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()
