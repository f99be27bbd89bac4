import os
import secrets
from collections.abc import Iterable
from pathlib import Path

_Bytes = bytes | bytearray | memoryview


def write_atomically(path: str | os.PathLike[str], data: _Bytes | Iterable[_Bytes]) -> None:
    """Whenever the process dies, `path` holds either its old content or all of `data`.

    That may come in pieces.
    """
    path = Path(path)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(temporary, "xb") as file:
            file.writelines([data] if isinstance(data, _Bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
