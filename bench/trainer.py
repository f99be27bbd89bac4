"""The trainer as a whole, against the same steps on a batch that is already in memory.

The run loads its batches, draws its bar and curves, validates and writes a checkpoint. It is short,
so it validates on few frames, to keep validation's share that of the default recipe.
"""

import contextlib
import io
import tempfile
from pathlib import Path

import torch

from bench.harness import Call, Case, Contestant, Suite
from bench.inputs import Inputs

SUITE = Suite()
_NEEDS = ("accelerate", "open3d", "pydantic", "tensorboard")


def cases(inputs: Inputs) -> list[Case]:
    steps = max(100 * inputs.network_side // 512, 1)
    settings = [
        f"shading_steps={steps}",
        "albedo_steps=0",
        "scenes=48",
        "validation_frames=3",
        "device=cpu",
    ]

    def whole() -> Call:
        from pointops.models.training import train_run

        folder = tempfile.TemporaryDirectory()

        @torch.enable_grad()
        def call() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                train_run(
                    Path(folder.name, "run"),
                    None,
                    [*settings, f"cache={folder.name}"],
                    overwrite=True,
                )

        return call

    def bare() -> Call:
        from pointops.models.training.recipe import read_recipe_file
        from pointops.models.training.tasks import make_recipe, task_type

        with tempfile.TemporaryDirectory() as cache:
            recipe = make_recipe(read_recipe_file("renders"), [*settings, f"cache={cache}"])
            kind = task_type(recipe.model)
            task = kind(recipe, kind.initial_model(recipe))
            task.prepare_data(0, 1)
            batch, stage = task.batch(0, 0), task.stages()[0]
        optimizer = torch.optim.Adam(torch.nn.ModuleList(stage.trained).parameters(), fused=True)

        @torch.enable_grad()
        def call() -> None:
            for _ in range(steps):
                optimizer.zero_grad()
                torch.stack(list(stage.losses(batch).values())).sum().backward()
                optimizer.step()

        return call

    contestants = [
        Contestant("pointops train", whole, role="ours", needs=_NEEDS),
        Contestant("bare steps", bare, needs=_NEEDS),
    ]
    return [Case(f"{steps} steps of the default recipe", contestants)]
