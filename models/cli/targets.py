"""Keeps a command from replacing a file that it should not."""

import os
from pathlib import Path
from typing import Any

from pointops import InputError


def refuse_to_replace(target: Path, inputs: list[Any]) -> None:
    if target.exists() and any(p and os.path.exists(p) and target.samefile(p) for p in inputs):
        raise InputError(f"{target} is an input and would be replaced; choose another --out")


def require_new_file(
    target: Path, suffixes: tuple[str, ...], inputs: list[Any], overwrite: bool
) -> None:
    """For the commands that write one file."""
    if target.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, got {target}")
    refuse_to_replace(target, inputs)
    if os.path.lexists(target) and not overwrite:
        raise InputError(f"{target} exists; choose another --out, or add --overwrite")
    target.parent.mkdir(parents=True, exist_ok=True)
