"""What a command shows while it works on a large input, and how Ctrl-C stops it."""

import contextlib
import signal
from collections.abc import Iterator

from pointops.models.base.chunks import LARGE_CHUNK, Progress


@contextlib.contextmanager
def progress_bar(points: int) -> Iterator[Progress | None]:
    """None for an input that is soon done."""
    if points <= LARGE_CHUNK:
        yield None
        return
    import rich.progress

    with rich.progress.Progress(transient=True) as bar:
        task = bar.add_task("Decomposing", total=None)
        yield lambda name, share: bar.update(task, description=name, completed=share, total=1)


@contextlib.contextmanager
def killed_by_ctrl_c() -> Iterator[None]:
    """For one long kernel with no file open. Python would wait for it to end."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
