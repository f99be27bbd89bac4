import contextlib
from collections.abc import Iterator

from pointops import InputError


@contextlib.contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around imports that only an optional part of the package brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'this command needs {error.name}: pip install ".[{name}]"') from error
