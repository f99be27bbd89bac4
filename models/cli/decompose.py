import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointops.models.cli import inputs, summary
from pointops.models.cli.options import with_options_of
from pointops.models.cli.pairing import find_pairs, is_many
from pointops.models.cli.results import Format, ResultFolder
from pointops.models.cli.sequence import decompose_all
from pointops.models.cli.waiting import progress_bar


@with_options_of(inputs.Settings)
def decompose(
    source: Annotated[
        Path, Argument(help="An image, cloud or mesh, or a folder or quoted pattern of them.")
    ],
    out: Annotated[Path, Option(help="Folder for the results.")],
    settings: inputs.Settings,
    format: Annotated[
        Format | None,
        Option(help="npy and ply hold linear values. By default png, or a scan's own format."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier results, also of other inputs.")
    ] = False,
) -> None:
    """Split an image or a scan into albedo and shading; with depth, also normals and light."""
    if is_many(source):
        return decompose_all(find_pairs(source, settings.depth), settings, out, format, overwrite)
    start, settings = time.perf_counter(), inputs.for_source(settings, source)
    network = inputs.load_networks(settings)
    folder = ResultFolder(out, source, settings, format, network, overwrite)
    folder.require_free()
    data = inputs.read(source, settings)
    with progress_bar(inputs.size_of(data)) as progress:
        result, assumed = inputs.decompose(
            data, settings, network, progress=progress, **folder.scratch()
        )
        result, seconds = result.cpu(), time.perf_counter() - start
        if progress:
            progress("Writing", 0)
        folder.write(result, data)
    print(
        *summary.describe(data, settings, result.valid.numpy(), assumed),
        f"model       {settings.model} on {network.device}, {seconds:.2f} s with loading",
        f"wrote       {', '.join(folder.names)} in {out}",
        sep="\n",
    )
