import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointops.models.cli import inputs
from pointops.models.cli.options import with_options_of
from pointops.models.cli.pairing import find_pairs, is_many
from pointops.models.cli.results import Format, ResultFolder
from pointops.models.cli.sequence import decompose_all


@with_options_of(inputs.Settings)
def decompose(
    source: Annotated[
        Path, Argument(help="An image or a cloud, or a folder or quoted pattern of them.")
    ],
    out: Annotated[Path, Option(help="Folder for the results.")],
    settings: inputs.Settings,
    format: Annotated[
        Format | None,
        Option(help="png (for frames) is for looking at; npy and ply hold the linear values."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier results, also of other inputs.")
    ] = False,
) -> None:
    """Split a frame or a coloured cloud into albedo, shading, normals and light direction."""
    if is_many(source):
        return decompose_all(find_pairs(source, settings.depth), settings, out, format, overwrite)
    folder = ResultFolder(out, source, settings, format)
    folder.require_free(overwrite)
    data = inputs.read(source, settings)
    start = time.perf_counter()
    result = inputs.decompose(data, settings, inputs.load_networks(settings))
    device, result = result.albedo.device, result.cpu()
    seconds = time.perf_counter() - start
    folder.write(result, inputs.picture_of(data, settings))
    print(
        *inputs.describe(data, settings, result.valid.numpy()),
        f"model       {settings.model} on {device}, {seconds:.2f} s with loading",
        f"wrote       {', '.join(folder.names)} in {out}",
        sep="\n",
    )
