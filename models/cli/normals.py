from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from pointops.io import encode_ply
from pointops.models.base.arguments import as_tensor
from pointops.models.base.chunks import LARGE_CHUNK
from pointops.models.base.devices import resolve_device
from pointops.models.base.outputs import OutputFile
from pointops.models.cli import inputs, options, summary
from pointops.models.cli.waiting import killed_by_ctrl_c
from pointops.models.display import pictures
from pointops.models.pipeline.normals import normals_of

_NEIGHBORS = 16


def normals(
    source: Annotated[Path, Argument(help="A cloud, a mesh or splats.")],
    out: Annotated[Path, Option(help="The PLY file to write.")],
    k: Annotated[
        int | None,
        Option(min=3, help="Estimate from so many neighbours (16), even if the file has normals."),
    ] = None,
    viewpoint: options.ViewpointOption = None,
    up: options.UpOption = None,
    columns: options.ColumnsOption = None,
    device: options.DeviceOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Give a cloud normals with the right signs."""
    options.require_suffix(out, ".ply")
    output = OutputFile(out, [source], overwrite)
    scan = inputs.read_scan(source, viewpoint, columns)
    if k is not None:
        scan = replace(scan, normals=None, have_signs=True)
    if len(scan.xyz) > LARGE_CHUNK:
        print(f"Finding the normals of {len(scan.xyz):,} points", flush=True)
    with killed_by_ctrl_c():
        found, how = normals_of(scan, k or _NEIGHBORS, options.parse_up(up), resolve_device(device))
    groups = {"nx_ny_nz": found.float().cpu().numpy()}
    if scan.with_floats:
        output.write(scan.with_floats(groups))
    else:
        if scan.rgb is not None:
            groups["red_green_blue"] = pictures.of_image(scan.rgb, scan.color_space != "linear")
        output.write(encode_ply(as_tensor(scan.xyz).numpy(), **groups))
    present = int(np.isfinite(scan.xyz).all(1).sum())
    print(*summary.describe_scan(scan, present, {"normals": how}), f"wrote       {out}", sep="\n")
