"""A run's folder. Every file in it is replaced whole or not at all."""

import fcntl
import io
import json
import pickle
import shutil
from pathlib import Path
from typing import Any

import torch

from pointops import InputError
from pointops.io import write_atomically
from pointops.models.training.recipe import Recipe, make_recipe

_STATE_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.safetensors", path / "last.safetensors"
        self.initial = path / "initial.safetensors"
        self.curves = path / "tensorboard"
        self._recipe, self._state = path / "recipe.json", path / "resume.pt"

    def has_weights(self) -> bool:
        return any(path.exists() for path in (self._state, self.best, self.last))

    def stored_recipe(self) -> Recipe | None:
        if not self._recipe.exists():
            return None
        return make_recipe(json.loads(self._recipe.read_text()), [])

    def lock(self) -> io.IOBase:
        """Keeps other runs out until the result is closed or this process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        file = open(self.path / ".lock", "w")  # noqa: SIM115
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            file.close()
            raise InputError(f"{self.path} is in use by another run") from None
        return file

    def start(self, recipe: Recipe, resume: bool) -> None:
        for path in self.path.glob(".*.partial"):  # left by a run that was killed while saving
            path.unlink()
        if not resume:
            for path in (self._recipe, self._state, self.best, self.last):
                path.unlink(missing_ok=True)
            shutil.rmtree(self.curves, ignore_errors=True)
        write_atomically(self._recipe, recipe.model_dump_json(indent=1).encode())

    def save_state(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state | {"version": _STATE_VERSION}, buffer)
        write_atomically(self._state, buffer.getbuffer())

    def load_state(self) -> dict[str, Any] | None:
        if not self._state.exists():
            return None
        try:
            state = torch.load(self._state, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError) as error:
            raise InputError(
                f"{self._state}: damaged; start a new run with init={self.last}"
            ) from error
        if state["version"] > _STATE_VERSION:
            raise InputError(f"{self._state} needs a newer pointops")
        return state
