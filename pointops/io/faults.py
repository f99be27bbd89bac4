import contextlib
from collections.abc import Iterator

from pointops.errors import InputError


@contextlib.contextmanager
def blamed_on(path: object, fault: str) -> Iterator[None]:
    """Around a library's reader, which may raise anything on a damaged file."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise InputError(f"{path}: {fault}") from error
