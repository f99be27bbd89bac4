from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from pointops import InputError
from pointops.io import atomic, encode_png
from pointops.models.base.outputs import OutputFolder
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
    draw = partial(
        render_scene,
        height=height,
        width=width,
        rays=rays,
        rooms=rooms,
        sensors=sensors,
        assets=assets,
    )
    settings = {"seed": seed, "count": count, **draw.keywords, "assets": assets and str(assets)}
    outputs = OutputFolder(out, ".pointops-scenes.json", r"\d+|overview\.png")
    with outputs.locked():
        was_cut_short = outputs.record().get("settings") == settings and not outputs.own_files()
        if not was_cut_short and any(out.glob("[!.]*")):
            raise InputError(f"{out} is not empty; choose another --out")
        outputs.write({}, description={"settings": settings})
        panels = []
        for number in track(range(seed, seed + count), "Rendering", transient=True):
            scene, is_shown = out / f"{number:06}", number < seed + _SHOWN
            if is_shown or not scene.exists():
                frame = draw(number)
            if not scene.exists():
                _write_scene(scene, frame)
            if is_shown:
                for part in ("image", "albedo", "shading"):
                    panels.append((f"{number} {part}", pictures.of_linear(getattr(frame, part))))
                panels.append((f"{number} depth", pictures.of_depth(frame.depth, frame.depth > 0)))
        overview = encode_png(pictures.labelled_grid(panels, 4, side=320))
        outputs.write({"overview.png": overview}, description={"settings": settings})
    print(f"wrote {count} scenes and overview.png in {out}")


def _write_scene(folder: Path, frame: Any) -> None:
    with atomic.draft_of(folder) as draft:
        draft.mkdir()
        for part in ("image", "depth", "albedo", "shading", "light", "mask"):
            np.save(draft / part, getattr(frame, part))
        np.savetxt(draft / "intrinsics.txt", frame.intrinsics)
        draft.rename(folder)
