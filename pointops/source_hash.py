"""Ties compiled kernels to their sources. setup.py runs this file too."""

import hashlib
from pathlib import Path


def source_hash(csrc: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(csrc.rglob("[!.]*")):
        if path.suffix in (".h", ".cpp", ".cu"):
            digest.update(path.relative_to(csrc).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
