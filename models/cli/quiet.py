"""Reading files for a command that must say what is wrong in one line."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

from pointops import InputError


@contextlib.contextmanager
def quietly(image: object) -> Iterator[None]:
    """libpng and libjpeg write straight to standard error, and libjpeg makes up lost pixels."""
    with tempfile.TemporaryFile() as messages, os.fdopen(os.dup(2), "w") as standard_error:
        os.dup2(messages.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error.fileno(), 2)
        messages.seek(0)
        if re.search(rb"Corrupt JPEG data: (premature|bad|found)", messages.read()):
            raise InputError(f"{image}: damaged JPEG data")
