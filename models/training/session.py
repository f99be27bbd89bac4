"""Starts or resumes a run: its recipe, its folder, its processes."""

import contextlib
import datetime
import os
from pathlib import Path

from accelerate import Accelerator, InitProcessGroupKwargs

from pointops import InputError, backend
from pointops.models.base.devices import take_own_gpu
from pointops.models.networks.base import Network
from pointops.models.networks.checkpoint import load
from pointops.models.training.folder import RunFolder
from pointops.models.training.loop import Loop
from pointops.models.training.processes import together
from pointops.models.training.recipe import MAY_CHANGE_ON_RESUME, Recipe, read_recipe_file
from pointops.models.training.tasks import make_recipe, task_type
from pointops.models.training.tasks.base import sources_of

_PRECISIONS = {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}
_PATIENCE = datetime.timedelta(hours=12)  # one machine may still be preparing its frames


def train_run(
    out: Path,
    recipe_name: str | None,
    overrides: list[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    """With settings given, `resume` starts the run if there is none, so one command does both."""
    folder = RunFolder(out)
    stored = folder.stored_recipe() if resume else None
    if resume and not (stored or recipe_name or overrides):
        raise InputError(f"{out} has no run to resume")
    values = (
        stored.model_dump()
        if stored and not recipe_name
        else read_recipe_file(recipe_name or "renders")
    )
    recipe = make_recipe(values, overrides)
    accelerator = _accelerator(recipe)

    def open_folder() -> tuple[Recipe, Network]:
        held.enter_context(folder.outputs.locked())
        if stored:
            _require_same(stored, recipe, f"{out} was started with")
            folder.resume(recipe)
            return recipe, load(folder.initial)
        folder.require_free(overwrite)
        sources_of(recipe, "train")  # a wrong path must not cost the run that is being replaced
        model = task_type(recipe.model).initial_model(recipe)
        folder.start(recipe, model)
        return recipe, model

    def open_data() -> None:
        _require_same(main_recipe, recipe, "the first machine has")
        task.prepare_data(
            accelerator.local_process_index, int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        )

    with contextlib.ExitStack() as held:
        main_recipe, model = together(accelerator, open_folder)
        task = task_type(recipe.model)(recipe, model)
        together(accelerator, open_data, everywhere=True)
        Loop(accelerator, task, folder).run()
    accelerator.end_training()


def _accelerator(recipe: Recipe) -> Accelerator:
    if recipe.device != "cpu":
        take_own_gpu()
    on_cpu = recipe.device == "cpu" or backend.default_device().type == "cpu"
    if on_cpu and recipe.precision == "float16":
        raise InputError("precision=float16 needs a GPU; use bfloat16")
    group = InitProcessGroupKwargs(backend=None, timeout=_PATIENCE)
    return Accelerator(
        cpu=on_cpu, mixed_precision=_PRECISIONS[recipe.precision], kwargs_handlers=[group]
    )


def _require_same(expected: Recipe, recipe: Recipe, whose: str) -> None:
    for key, value in expected:
        if key not in MAY_CHANGE_ON_RESUME and getattr(recipe, key) != value:
            raise InputError(
                f"{whose} {key}={value}, not {getattr(recipe, key)}; "
                "to change a setting, start a new run from init=CHECKPOINT"
            )
