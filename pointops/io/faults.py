import contextlib
from collections.abc import Iterator


class Declined(ValueError):
    """Already names the file and the cause."""


@contextlib.contextmanager
def blamed_on(path: object, fault: str) -> Iterator[None]:
    """Around a library's reader, which may raise anything on a damaged file."""
    try:
        yield
    except (Declined, MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"{path}: {fault}") from error
