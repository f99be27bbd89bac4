"""How every command writes: under a lock, and only over what it can show to be its own."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pointops import InputError
from pointops.io import atomic

FORMAT_VERSION = 2  # of records
_PATIENCE = 2  # seconds to wait for a lock: enough for another command to write a frame


def digest_of(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> dict[str, Any]:
    """Empty, if the file is missing or holds anything but an object."""
    if not path.is_file():
        return {}
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


class OutputFile:
    """The single file that a user has named. Only `overwrite` replaces one, and never an input."""

    def __init__(self, path: Path, inputs: Iterable[Any] = (), overwrite: bool = False) -> None:
        self.path, self._inputs, self._overwrite = path, list(inputs), overwrite
        self._require_free()

    def write(self, content: atomic.Content) -> None:
        with _locked(self.path, re.escape(self.path.name)):
            self._require_free()
            atomic.write_atomically(self.path, content)

    def _require_free(self) -> None:
        _require_no_input(self.path, self._inputs)
        if os.path.lexists(self.path) and not self._overwrite:
            raise InputError(f"{self.path} exists; choose another --out, or add --overwrite")


class OutputFolder:
    """A command's files, among any others. A JSON record lists them, with their SHA-256.

    `names` is a regular expression for all that the command may write. `unlisted()` gives files
    that show by their name or content that they are its own, such as those of format 1.
    """

    def __init__(
        self,
        path: Path,
        record_name: str,
        names: str,
        unlisted: Callable[[], Iterable[str]] = tuple,
        inputs: Iterable[Any] = (),
    ) -> None:
        self.path, self._record = path, path / record_name
        self._names = f"{names}|{re.escape(record_name)}"
        self._unlisted, self._inputs = unlisted, list(inputs)

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Whatever changes the folder must hold this, from its last check on."""
        return _locked(self._record, self._names)

    def has_leftovers(self) -> bool:
        return bool(atomic.drafts_in(self.path, self._names)) or _lock_of(self._record).exists()

    def record(self) -> dict[str, Any]:
        """Empty, unless there is one in this format."""
        record = read_json(self._record)
        version, written = record.get("format_version"), record.get("written")
        if not isinstance(version, int) or not isinstance(written, dict):
            return {}
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer pointops")
        return record

    def own_files(self) -> dict[str, list[str] | None]:
        """Each with the digests that it may have, or None if they are not known."""
        listed = dict.fromkeys(self._unlisted()) | self.record().get("written", {})
        return {
            name: digests if isinstance(digests, list) else None
            for name, digests in listed.items()
            if re.fullmatch(self._names, name) and os.path.lexists(self.path / name)
        }

    def require_own(self, names: Iterable[str], even_if_changed: bool = False) -> None:
        """Raises unless each of these files is missing, or is one that this command wrote."""
        own = self.own_files() | ({self._record.name: None} if self.record() else {})
        for name in (*sorted(names), self._record.name):
            if not os.path.lexists(path := self.path / name):
                continue
            _require_no_input(path, self._inputs)
            if name not in own or not path.is_file():
                raise InputError(
                    f"{path} is not an earlier result; move it, or choose another --out"
                )
            digests = own[name]
            if not even_if_changed and digests is not None and digest_of(path) not in digests:
                raise InputError(
                    f"{path} has changed since it was written; move it, or choose another --out"
                )

    def write(
        self,
        files: Mapping[str, atomic.Content],
        remove: Collection[str] = (),
        description: Mapping[str, Any] = {},
    ) -> None:
        """All are drafted and recorded before any takes its place, in the order given.

        So a full disk costs no earlier file, and a killed command's files are known to be its own.
        """
        self.require_own([*files, *remove], even_if_changed=True)
        own = self.own_files()
        own.pop(self._record.name, None)
        with contextlib.ExitStack() as stack:
            drafts, new = {}, {}
            for name, content in files.items():
                drafts[name] = stack.enter_context(atomic.draft_of(self.path / name))
                new[name] = [_write_and_digest(drafts[name], content)]
            either = {
                name: None if (old := own.get(name, [])) is None else old + new[name]
                for name in new
            }
            self._write_record(description, own | either, finished=False)
            for name in remove:
                (self.path / name).unlink(missing_ok=True)
                own.pop(name, None)
            for name, draft in drafts.items():
                draft.replace(self.path / name)
        self._write_record(description, own | new, finished=True)

    def _write_record(self, description: Mapping[str, Any], written: dict, finished: bool) -> None:
        state = {"format_version": FORMAT_VERSION, "written": written, "finished": finished}
        atomic.write_atomically(
            self._record, json.dumps({**description, **state}, indent=1).encode()
        )


@contextlib.contextmanager
def _locked(path: Path, names: str) -> Iterator[None]:
    """Keeps other commands from `path`, and clears the drafts of `names` that a kill left."""
    import filelock  # slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(_lock_of(path)).acquire(timeout=_PATIENCE)
    except filelock.Timeout:
        raise InputError(
            f"another command is writing in {path.parent}; wait, or choose another --out"
        ) from None
    with held:
        try:
            for draft in atomic.drafts_in(path.parent, names):
                atomic.discard(draft)
            yield
        finally:
            _lock_of(path).unlink(
                missing_ok=True
            )  # whoever waits for it notices, and makes another


def _lock_of(path: Path) -> Path:
    return path.with_name(f".{path.name.lstrip('.')}.pointops-lock")


def _require_no_input(path: Path, inputs: list[Any]) -> None:
    if path.exists() and any(x and os.path.exists(x) and path.samefile(x) for x in inputs):
        raise InputError(f"{path} is an input and would be replaced; choose another --out")


def _write_and_digest(path: Path, content: atomic.Content) -> str:
    digest = hashlib.sha256()

    def digested() -> Iterator[Any]:
        for piece in atomic.pieces_of(content):
            digest.update(piece)
            yield piece

    atomic.write_durably(path, digested())
    return digest.hexdigest()
