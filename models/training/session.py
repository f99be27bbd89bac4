"""Starts or resumes a run: its recipe, its folder, its processes."""

import contextlib
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from pointops import backend
from pointops.models.training.folder import RunFolder
from pointops.models.training.loop import Loop
from pointops.models.training.point_net_task import PointNetTask
from pointops.models.training.recipe import (
    MAY_CHANGE_ON_RESUME,
    Recipe,
    make_recipe,
    read_recipe_file,
)

_PRECISIONS = {"float32": "no", "bfloat16": "bf16", "float16": "fp16"}


def train_run(
    out: Path,
    recipe_name: str | None,
    overrides: list[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> None:
    folder = RunFolder(out)
    recipe = (
        _resumed_recipe(folder, recipe_name, overrides)
        if resume
        else make_recipe(read_recipe_file(recipe_name or "renders"), overrides)
    )
    on_cpu = recipe.device == "cpu" or backend.default_device().type == "cpu"
    if on_cpu and recipe.precision == "float16":
        raise ValueError("precision=float16 needs a GPU; use bfloat16")
    accelerator = Accelerator(cpu=on_cpu, mixed_precision=_PRECISIONS[recipe.precision])
    with contextlib.ExitStack() as held:
        if accelerator.is_main_process:
            held.enter_context(folder.lock())
        taken = broadcast_object_list([folder.has_run() and not (resume or overwrite)])[0]
        if taken:
            raise ValueError(
                f"{out} already holds a run; add --resume or --overwrite, or choose another --out"
            )
        with accelerator.local_main_process_first():  # it fills the machine's cache
            task = PointNetTask(recipe)
        if accelerator.is_main_process:
            folder.start(recipe, resume)
        Loop(accelerator, task, recipe, folder).run()
    accelerator.end_training()


def _resumed_recipe(folder: RunFolder, recipe_name: str | None, overrides: list[str]) -> Recipe:
    stored = make_recipe(folder.stored_recipe(), [])
    recipe = make_recipe(
        read_recipe_file(recipe_name) if recipe_name else stored.model_dump(), overrides
    )
    for key, value in stored:
        if key not in MAY_CHANGE_ON_RESUME and getattr(recipe, key) != value:
            raise ValueError(
                f"{folder.path} was started with {key}={value}; to change it, start a new run with init={folder.last}"
            )
    return recipe
