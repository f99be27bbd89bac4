from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import pointops
from pointops.io import encode_ply
from pointops.models.base.arguments import as_tensor
from pointops.models.base.chunks import LARGE_CHUNK
from pointops.models.base.devices import resolve_device
from pointops.models.base.outputs import OutputFile
from pointops.models.cli import inputs, options, summary
from pointops.models.cli.waiting import killed_by_ctrl_c
from pointops.models.display import pictures


def normals(
    source: Annotated[Path, Argument(help="A PLY, PCD or .bin cloud.")],
    out: Annotated[Path, Option(help="The PLY file to write.")],
    k: Annotated[int, Option(min=3, help="Neighbours for each normal.")] = 16,
    viewpoint: options.ViewpointOption = None,
    columns: options.ColumnsOption = None,
    device: options.DeviceOption = None,
    overwrite: options.OverwriteOption = False,
) -> None:
    """Give a cloud normals that face its viewpoint."""
    options.require_suffix(out, ".ply")
    output = OutputFile(out, [source], overwrite)
    cloud = inputs.read_cloud(source, viewpoint, columns)
    points = as_tensor(cloud.xyz).to(resolve_device(device))
    if len(points) > LARGE_CHUNK:
        print(f"Finding the normals of {len(points):,} points", flush=True)
    with killed_by_ctrl_c():
        found = pointops.estimate_normals(points, min(k, len(points)), viewpoint=cloud.viewpoint)
    groups = {"nx_ny_nz": found.float().cpu().numpy()}
    if cloud.rgb is not None:
        groups["red_green_blue"] = pictures.of_image(cloud.rgb, True)
    output.write(encode_ply(points.cpu().numpy(), **groups))
    present = int(np.isfinite(cloud.xyz).all(1).sum())
    print(*summary.describe_cloud(cloud, present), f"wrote       {out}", sep="\n")
