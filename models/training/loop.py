"""The training loop, for any Task.

A step's batch, random numbers and learning rate follow from its number alone. The weights and the
optimiser are therefore all the state there is, and a resumed run repeats an unbroken one exactly.
"""

import math
import time
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from pointops.models.training.folder import RunFolder
from pointops.models.training.monitor import Monitor
from pointops.models.training.optimizers import make_optimizers
from pointops.models.training.processes import together
from pointops.models.training.recipe import Recipe
from pointops.models.training.tasks.base import Stage, Task

_WARM_UP = 0.05  # of a stage, in the linear schedule


class _Objective(nn.Module):
    """Gives DDP and autocast one forward call around a stage's losses."""

    def __init__(self, model: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.model, self.losses = model, stage.losses

    def forward(self, batch: Any) -> dict[str, Tensor]:
        return self.losses(batch)


class _Batches(Dataset):
    """One process's batch for each step."""

    def __init__(self, task: Task, stage: int, process: int, processes: int) -> None:
        self.task, self.stage, self.process, self.processes = task, stage, process, processes

    def __getitem__(self, step: int) -> Any:
        return self.task.batch(self.stage, step * self.processes + self.process)


class Loop:
    def __init__(self, accelerator: Accelerator, task: Task, folder: RunFolder) -> None:
        self.accelerator, self.task, self.folder = accelerator, task, folder
        self.recipe: Recipe = task.recipe

    def run(self) -> None:
        accelerator, model = self.accelerator, self.task.model
        state = together(accelerator, self.folder.load_state)
        if state:
            with self.folder.reading_state():
                model.load_state_dict(state["model"])
            if state["processes"] != accelerator.num_processes:
                accelerator.print(
                    f"This run had {state['processes']} processes, so its batches now differ."
                )
        model.to(accelerator.device)
        stages = self.task.stages()
        done = state["done"] if state else 0
        with Monitor(
            self.folder.curves,
            done,
            sum(stage.steps for stage in stages),
            accelerator.is_main_process,
        ) as monitor:
            first = 0
            for index, stage in enumerate(stages):
                if max(done, first) < first + stage.steps:
                    self._run_stage(index, stage, first, state if done > first else None, monitor)
                first += stage.steps
        accelerator.print(
            f"Last weights: {self.folder.last}\nBest in validation: {self.folder.best}"
        )

    def _run_stage(
        self, index: int, stage: Stage, first: int, state: dict[str, Any] | None, monitor: Monitor
    ) -> None:
        """`first` counts the steps of earlier stages."""
        accelerator, recipe = self.accelerator, self.recipe
        self._set_modes(stage)
        accelerator.free_memory()
        objective = accelerator.prepare(_Objective(self.task.model, stage))
        optimizers = make_optimizers(self.task, recipe.optimizer)
        start, best = (state["done"] - first, state["best"]) if state else (0, math.inf)
        if state:
            with self.folder.reading_state():
                for optimizer, stored in zip(optimizers, state["optimizers"], strict=True):
                    optimizer.load_state_dict(stored)
                if accelerator.scaler and state["scaler"]:
                    accelerator.scaler.load_state_dict(state["scaler"])
        groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        batches = _Batches(self.task, index, accelerator.process_index, accelerator.num_processes)
        loader = DataLoader(
            batches,
            None,
            sampler=range(start, stage.steps),
            num_workers=recipe.workers,
            collate_fn=_as_it_is,
        )
        began = time.perf_counter()
        for step, batch in enumerate(loader, start):
            done = first + step + 1
            seed = np.random.SeedSequence([recipe.seed, done, accelerator.process_index])
            torch.manual_seed(int(seed.generate_state(1)[0]))
            for group in groups:
                group["lr"] = group["factor"] * self._rate(step, stage.steps)
            losses = objective(send_to_device(batch, accelerator.device))
            self.task.model.zero_grad()
            accelerator.backward(sum(losses.values()))
            values = accelerator.reduce(
                torch.stack(list(losses.values())).detach(), "mean"
            ).tolist()
            if not math.isfinite(sum(values)):
                names = ", ".join(gather_object([batch.names]))
                raise self._stop(f"the loss of step {done} is not finite (samples: {names})")
            self._update(optimizers)
            monitor.step(
                stage.name,
                done,
                dict(zip(losses, values, strict=True)),
                groups[0]["lr"],
            )

            is_last = step + 1 == stage.steps
            validates = is_last or (step + 1) % recipe.validate_every == 0
            if validates or (step + 1) % recipe.checkpoint_every == 0:
                best = together(
                    accelerator,
                    partial(self._checkpoint, stage, done, validates, best, optimizers, monitor),
                )
        rate = (stage.steps - start) / (time.perf_counter() - began)
        accelerator.print(f"{stage.name}: {rate:.2f} steps a second")

    def _update(self, optimizers: list[torch.optim.Optimizer]) -> None:
        """The loss scale changes once a step. Accelerate's optimisers would each change it."""
        scaler = self.accelerator.scaler or torch.amp.GradScaler(enabled=False)
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()

    def _checkpoint(
        self,
        stage: Stage,
        done: int,
        validates: bool,
        best: float,
        optimizers: list[Any],
        monitor: Monitor,
    ) -> float:
        """Returns the best validation loss so far."""
        model, scaler = self.task.model, self.accelerator.scaler
        if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
            raise self._stop(f"the weights after step {done} are not finite")
        loss = self._validate(stage, done, monitor) if validates else best
        if validates and not math.isfinite(loss):
            raise self._stop(f"the validation loss after step {done} is not finite")
        state = {
            "done": done,
            "best": min(loss, best),
            "processes": self.accelerator.num_processes,
            "model": model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in optimizers],
            "scaler": scaler and scaler.state_dict(),
        }
        self.folder.save(model, state, is_best=loss < best)
        return state["best"]

    @torch.no_grad()
    def _validate(self, stage: Stage, done: int, monitor: Monitor) -> float:
        device = self.accelerator.device
        self.task.model.eval()
        results = [
            stage.losses(send_to_device(batch, device)) for batch in self.task.validation_batches()
        ]
        means = {
            name: sum(float(result[name]) for result in results) / len(results)
            for name in results[0]
        }
        if math.isfinite(sum(means.values())):
            monitor.validation(stage.name, done, means, self.task.picture())
        self._set_modes(stage)
        return sum(means.values())

    def _set_modes(self, stage: Stage) -> None:
        self.task.model.eval().requires_grad_(False)
        for module in stage.trained:
            module.train().requires_grad_(True)

    def _rate(self, step: int, steps: int) -> float:
        if self.recipe.schedule == "constant":
            return self.recipe.learning_rate
        return self.recipe.learning_rate * min(
            (step + 1) / (_WARM_UP * steps), (steps - step) / ((1 - _WARM_UP) * steps), 1
        )

    def _stop(self, reason: str) -> FloatingPointError:
        kept = (
            f"; the last good checkpoint is {self.folder.last}" if self.folder.last.exists() else ""
        )
        return FloatingPointError(reason + kept)


def _as_it_is(batch: Any) -> Any:
    return batch
