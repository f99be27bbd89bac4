from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from pointops import InputError
from pointops.io import encode_png, write_atomically
from pointops.models.cli.extras import needs_extra
from pointops.models.display import pictures

_SHOWN = 8
_MOST_RAYS = 50_000_000  # of one scene; they are cast together, and take 6 GB


def render(
    out: Annotated[Path, Option(help="A new folder, which `train` reads as dataset=folder.")],
    count: Annotated[int, Option(min=1)] = 16,
    seed: Annotated[int, Option(min=0, help="Of the first scene; the others count on.")] = 0,
    width: Annotated[int, Option(min=32)] = 320,
    height: Annotated[int, Option(min=32)] = 240,
    rays: Annotated[int, Option(min=1, help="A pixel, for each lamp.")] = 8,
    rooms: Annotated[float, Option(min=0, max=1, help="The share of rooms, not objects.")] = 0.5,
    sensors: Annotated[float, Option(min=0, max=1, help="The share with imperfect depth.")] = 0.7,
    assets: Annotated[
        Path | None, Option(help="A folder of meshes, pictures and .hdr environment maps.")
    ] = None,
) -> None:
    """Render seeded scenes with known albedo, shading and light."""
    from rich.progress import track  # slow to import

    with needs_extra("train"):
        from pointops.models.data.render import render as render_scene

    if width * height * rays > _MOST_RAYS:
        raise InputError(f"width x height x rays can be at most {_MOST_RAYS:,}")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    panels = []
    for number in track(range(seed, seed + count), "Rendering", transient=True):
        frame = render_scene(
            number, height, width, rays=rays, rooms=rooms, sensors=sensors, assets=assets
        )
        unfinished = out / ".unfinished"  # readers skip hidden folders
        unfinished.mkdir()
        for part in ("image", "depth", "albedo", "shading", "light", "mask"):
            np.save(unfinished / part, getattr(frame, part))
        np.savetxt(unfinished / "intrinsics.txt", frame.intrinsics)
        unfinished.rename(out / f"{number:06}")
        if number < seed + _SHOWN:
            for part in ("image", "albedo", "shading"):
                panels.append((f"{number} {part}", pictures.of_linear(getattr(frame, part))))
            panels.append((f"{number} depth", pictures.of_depth(frame.depth, frame.depth > 0)))
    write_atomically(out / "overview.png", encode_png(pictures.labelled_grid(panels, 4, side=320)))
    print(f"wrote {count} scenes and overview.png in {out}")
