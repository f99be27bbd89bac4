from io import BytesIO
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import PIL.Image
from typer import Argument, Option

from pointops import InputError, io, models
from pointops.io import atomic, encode_png
from pointops.models.base.outputs import OutputFile
from pointops.models.cli import inputs, summary
from pointops.models.cli.encoding import encode_colors
from pointops.models.cli.options import (
    OverwriteOption,
    parse_triple,
    require_suffix,
    with_options_of,
)
from pointops.models.cli.waiting import progress_bar
from pointops.models.display import pictures
from pointops.models.pipeline.relighting import grey_sphere

_SWEEP_FRAMES, _FRAME_MILLISECONDS = 36, 80
_SWEEP_SIDE = 960  # an animation is held in memory
_SPHERE_SHARE = 6  # the shorter side over the sphere's


@with_options_of(inputs.Settings)
def relight(
    source: Annotated[Path, Argument(help="An image, a cloud or a mesh.")],
    out: Annotated[
        Path, Option(help="A .png or .ply file, or one like the scan; for --sweep, .gif or .webp.")
    ],
    settings: inputs.Settings,
    direction: Annotated[
        str | None,
        Option(metavar="X,Y,Z", help="Toward the light. In a frame: right, down, forward."),
    ] = None,
    position: Annotated[
        str | None, Option(metavar="X,Y,Z", help="Of the light, in the input's unit.")
    ] = None,
    color: Annotated[str, Option(metavar="R,G,B", help="Of the light, linear.")] = "1,1,1",
    strength: Annotated[float, Option(help="1 is about as bright as the original.")] = 1.0,
    sweep: Annotated[
        bool, Option("--sweep", help="Animate a light that circles the camera.")
    ] = False,
    sphere: Annotated[bool, Option(help="Show the light on a grey ball in a corner.")] = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Show a frame or a cloud under a new light."""
    if sum(map(bool, (sweep, direction, position))) != 1:
        raise InputError("give one of --direction, --position and --sweep")
    if sweep and inputs.is_cloud(source):
        raise InputError("--sweep needs a frame; to move the light on a cloud, use `pointops view`")
    own = source.suffix.lower() if inputs.is_cloud(source) else ".png"
    kinds = sorted({own, ".ply"} - {".bin"})
    files = [source, settings.depth, settings.intrinsics, settings.model, *io.files_of_scan(source)]
    require_suffix(out, *((".gif", ".webp") if sweep else kinds))
    output = OutputFile(out, files, overwrite)
    toward, place = parse_triple(direction, "--direction"), parse_triple(position, "--position")
    light: dict[str, Any] = {"color": parse_triple(color, "--color"), "strength": strength}

    network = inputs.load_networks(settings, for_points=True)
    inputs.require_geometry(source, settings)
    data = inputs.read(source, settings)
    light["model"] = network
    with progress_bar(inputs.size_of(data)) as progress:
        result, assumed = inputs.decompose(data, settings, network, progress=progress)
    # Every light is shown at the original's exposure, so that its strength shows.
    is_bounded = settings.color_space != "linear" and (
        inputs.is_cloud(source) or inputs.is_srgb(data)
    )
    white = (
        1 if is_bounded else pictures.white_level((result.albedo * result.shading).cpu().numpy())
    )

    def picture(toward: Any, place: Any, longest: int | None = None) -> np.ndarray:
        linear = models.relight(result, direction=toward, position=place, **light).cpu().numpy()
        if longest and (scale := longest / max(linear.shape)) < 1:
            size = [max(round(scale * side), 1) for side in linear.shape[1::-1]]
            linear = cv2.resize(linear, size, interpolation=cv2.INTER_AREA)
        linear /= white
        if sphere and (side := min(linear.shape[:2]) // _SPHERE_SHARE):
            if toward is None:
                _, _, points = result.geometry()
                toward = place - points[result.valid].median(0).values.cpu().numpy()
            ball = grey_sphere(toward, side, **light)
            linear[-side:, -side:] = ball.cpu().numpy()
        return pictures.to_srgb(linear)

    content: atomic.Content
    if sweep:
        from rich.progress import track  # slow to import

        angles = np.linspace(0, 2 * np.pi, _SWEEP_FRAMES, endpoint=False)
        frames = [
            picture([np.cos(angle), np.sin(angle), -0.8], None, _SWEEP_SIDE)
            for angle in track(angles, "Relighting", transient=True)
        ]
        content = _animation(frames, out.suffix[1:])
    elif out.suffix.lower() != ".png":
        linear = models.relight(result, direction=toward, position=place, **light).cpu().numpy()
        written = encode_colors(out.name, data, result.cpu(), linear, white)
        content = written.pop(out.name)
        beside = {
            OutputFile(out.with_name(name), files, overwrite): x for name, x in written.items()
        }
        for file, attachment in beside.items():
            file.write(attachment)
    else:
        content = encode_png(picture(toward, place))
    output.write(content)
    print(
        *summary.describe(data, settings, result.valid.cpu().numpy(), assumed),
        f"wrote       {out}",
        sep="\n",
    )


def _animation(frames: list[np.ndarray], format: str) -> bytes:
    first, *rest = map(PIL.Image.fromarray, frames)
    buffer = BytesIO()
    first.save(
        buffer, format, save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return buffer.getvalue()
