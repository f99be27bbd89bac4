"""Files that appear whole or not at all."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

_Bytes = bytes | bytearray | memoryview
Content = _Bytes | Iterable[_Bytes]  # it may come in pieces


def write_atomically(path: str | os.PathLike[str], content: Content) -> None:
    """Whenever the process dies, `path` holds either its old content or all of the new."""
    with draft_of(Path(path)) as draft:
        write_durably(draft, content)
        draft.replace(path)


def pieces_of(content: Content) -> Iterable[_Bytes]:
    return [content] if isinstance(content, _Bytes) else content


def write_durably(path: Path, content: Content) -> None:
    with open(path, "xb") as file:
        file.writelines(pieces_of(content))
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, to fill and then rename. Errors name `path` itself."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield draft
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        discard(draft)


def drafts_in(folder: Path, names: str) -> list[Path]:
    """The drafts of files whose names match a regular expression. A kill leaves them behind."""
    pattern = re.compile(rf"\.({names})\.[0-9a-f]{{8}}\.partial")
    return [path for path in folder.glob(".*.partial") if pattern.fullmatch(path.name)]


def discard(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    elif os.path.lexists(draft):
        draft.unlink()
