import contextlib
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointops.models.cli import inputs, summary
from pointops.models.cli.extras import needs_extra
from pointops.models.cli.options import with_options_of
from pointops.models.cli.waiting import progress_bar


@with_options_of(inputs.Settings)
def view(
    source: Annotated[Path, Argument(help="An image, a cloud or a mesh.")],
    settings: inputs.Settings,
    port: Annotated[int, Option(min=1, max=65535, help="Or the next free one.")] = 8080,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Orbit a decomposed frame or cloud in the browser, and drag the light."""
    import webbrowser

    with needs_extra("view"):
        from pointops.models.display.viewer import Viewer

    network = inputs.load_networks(settings, for_points=True)
    inputs.require_geometry(source, settings)
    data = inputs.read(source, settings)
    with progress_bar(inputs.size_of(data)) as progress:
        result, assumed = inputs.decompose(data, settings, network, progress=progress)
    viewer = Viewer(result, inputs.picture_of(data), network, port)
    print(*summary.describe(data, settings, result.valid.cpu().numpy(), assumed), sep="\n")
    print(f"Open {viewer.address} (Ctrl-C stops it)", flush=True)
    if browser:
        webbrowser.open(viewer.address)
    with contextlib.suppress(KeyboardInterrupt):
        threading.Event().wait()
    viewer.stop()
