"""A run's folder. docs/training.md lists its files."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from pointops import InputError
from pointops.io import declined_as, reading
from pointops.models.base.outputs import OutputFolder, read_json
from pointops.models.networks import checkpoint
from pointops.models.networks.base import Network
from pointops.models.training.recipe import Recipe
from pointops.models.training.tasks import make_recipe, task_type

CURVES_SUFFIX = ".pointops"  # tells a run's TensorBoard files from any others
_INITIAL, _BEST, _LAST = (f"{name}.safetensors" for name in ("initial", "best", "last"))
_RECIPE, _STATE, _CURVES = "recipe.json", "resume.pt", "tensorboard"
_FILES = (_INITIAL, _RECIPE, _BEST, _LAST, _STATE)
_NAMES = "|".join([*map(re.escape, _FILES), rf"{_CURVES}/events\.out\.tfevents\.[^/]+"])
_IN_EVERY_RECIPE = {"model", "dataset", "seed", "checkpoint_every", "validation_frames", "cache"}
_STATE_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.curves, self.state = path, path / _CURVES, path / _STATE
        self.initial, self.best, self.last = path / _INITIAL, path / _BEST, path / _LAST
        self.outputs = OutputFolder(path, ".pointops-run.json", _NAMES, self._unlisted)

    def stored_recipe(self) -> Recipe | None:
        if _RECIPE not in self.outputs.own_files():
            return None
        values = read_json(self.path / _RECIPE)
        if not values.keys() >= _IN_EVERY_RECIPE:
            raise InputError(f"{self.path / _RECIPE}: damaged")
        if "levels" in values and "sampling" in values:  # format 1 listed every task's settings
            fields = task_type(values["model"]).recipe_type.model_fields
            values = {key: value for key, value in values.items() if key in fields}
        return make_recipe(values, [])

    def require_free(self, overwrite: bool) -> None:
        if not overwrite and self.outputs.own_files().keys() & {_STATE, _BEST, _LAST}:
            raise InputError(
                f"{self.path} already holds a run; add --resume or --overwrite, "
                "or choose another --out"
            )
        self.outputs.require_own(_FILES, even_if_changed=overwrite)

    def start(self, recipe: Recipe, model: Network) -> None:
        """The starting weights are safe first, as `init` may be among the files that then go."""
        self.outputs.write({_INITIAL: checkpoint.encode(model)})
        self.outputs.write({_RECIPE: _encode(recipe)}, self.outputs.own_files().keys() - {_INITIAL})

    def resume(self, recipe: Recipe) -> None:
        self.outputs.require_own(_FILES, even_if_changed=True)
        self.outputs.write({_RECIPE: _encode(recipe)})

    def save(self, model: Network, state: dict[str, Any], is_best: bool) -> None:
        """The state goes last: a run killed before it repeats these steps and these files."""
        weights, buffer = checkpoint.encode(model), io.BytesIO()
        torch.save(state | {"version": _STATE_VERSION}, buffer)
        best = {_BEST: weights} if is_best else {}
        self.outputs.write({**best, _LAST: weights, _STATE: buffer.getbuffer()})

    def load_state(self) -> dict[str, Any] | None:
        if not self.state.exists():
            return None
        with self.reading_state():
            state = checkpoint.read_pickled(self.state)
            numbers = {"version": int, "done": int, "processes": int, "best": float}
            state |= {key: kind(state[key]) for key, kind in numbers.items()}
        if state["version"] > _STATE_VERSION:
            raise InputError(f"{self.state} needs a newer pointops")
        return state

    @contextlib.contextmanager
    def reading_state(self) -> Iterator[None]:
        with reading(self.state), declined_as(f"damaged; start a new run with init={self.last}"):
            yield

    def _unlisted(self) -> list[str]:
        """A run of format 1, or one copied without its hidden record, shows by its recipe."""
        has_recipe = read_json(self.path / _RECIPE).keys() >= _IN_EVERY_RECIPE
        is_unrecorded_run = has_recipe and not self.outputs.record()
        curves = self.curves.glob("*" if is_unrecorded_run else f"*{CURVES_SUFFIX}")
        names = [f"{_CURVES}/{path.name}" for path in curves]
        return [*_FILES, *names] if is_unrecorded_run else names


def _encode(recipe: Recipe) -> bytes:
    return recipe.model_dump_json(indent=1).encode()
