"""A run's progress bar, TensorBoard curves and pictures."""

from pathlib import Path

import numpy as np
from rich.progress import MofNCompleteColumn, Progress
from torch.utils.tensorboard import SummaryWriter

from pointops.models.training.folder import CURVES_SUFFIX

_STEPS_PER_POINT = 10  # curves show means over this many steps


class Monitor:
    """Only the main process, which is `active`, shows or writes anything."""

    def __init__(self, folder: Path, done: int, total: int, active: bool) -> None:
        self._writer = None
        if active:  # points past the checkpoint, from before an interruption, are dropped
            self._writer = SummaryWriter(folder, purge_step=done + 1, filename_suffix=CURVES_SUFFIX)
        self._progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            disable=not active,
            refresh_per_second=2,
        )
        self._bar = self._progress.add_task("", completed=done, total=total)
        self._recent: dict[str, list[float]] = {}

    def __enter__(self) -> "Monitor":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()
        if self._writer:
            self._writer.close()

    def step(self, stage: str, done: int, losses: dict[str, float], rate: float) -> None:
        self._progress.update(
            self._bar, completed=done, description=f"{stage}, loss {sum(losses.values()):.4f}"
        )
        for name, value in losses.items():
            self._recent.setdefault(f"{stage}/{name}", []).append(value)
        if done % _STEPS_PER_POINT == 0:
            curves = {tag: float(np.mean(values)) for tag, values in self._recent.items()}
            self._write(done, curves | {"learning rate": rate})
            self._recent.clear()

    def validation(
        self, stage: str, done: int, losses: dict[str, float], picture: np.ndarray
    ) -> None:
        self._write(done, {f"{stage} validation/{name}": value for name, value in losses.items()})
        if self._writer:
            self._writer.add_image("validation", picture, done, dataformats="HWC")
            self._writer.flush()
            listed = ", ".join(f"{name} {value:.4f}" for name, value in losses.items())
            self._progress.console.print(f"step {done}, validation: {listed}", highlight=False)

    def _write(self, done: int, curves: dict[str, float]) -> None:
        for tag, value in curves.items():
            if self._writer:
                self._writer.add_scalar(tag, value, done)
