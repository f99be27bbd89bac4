import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointops.models.cli import inputs, summary
from pointops.models.cli.options import with_options_of
from pointops.models.cli.pairing import find_pairs, is_many
from pointops.models.cli.results import Format, ResultFolder, Wanted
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
    layers: Annotated[
        str | None, Option(metavar="A,B", help="Write only these, as in albedo,shading.")
    ] = None,
    sequence: Annotated[
        bool | None,
        Option(
            help="Keep the first frame's albedo scale and display gain. By default with --depth."
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace earlier results, also of other inputs.")
    ] = False,
) -> None:
    """Split an image or a scan into albedo and shading; with depth, also normals and light."""
    wanted = Wanted(format, None if layers is None else layers.split(","), overwrite)
    if is_many(source):
        is_sequence = settings.depth is not None if sequence is None else sequence
        return decompose_all(find_pairs(source, settings.depth), settings, out, wanted, is_sequence)
    start, settings = time.perf_counter(), inputs.for_source(settings, source)
    network = inputs.load_networks(settings)
    folder = ResultFolder(out, source, settings, wanted, network)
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
