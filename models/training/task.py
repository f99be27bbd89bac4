"""What the training loop needs to know of a model. Batches are the task's own business."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn


class Stage(NamedTuple):
    """The modules in `trained` learn; the rest of the model is frozen, statistics included."""

    name: str
    steps: int
    trained: Sequence[nn.Module]
    losses: Callable[[Any], dict[str, Tensor]]  # of a batch, already weighted


class Task(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def stages(self) -> Sequence[Stage]: ...

    def rate_factor(self, parameter_name: str) -> float: ...

    def batch(self, stage: int, number: int) -> Any:
        """The same for the same arguments. Its `names` say which samples it holds."""

    def validation_batches(self) -> Sequence[Any]: ...

    def picture(self, device: Any) -> np.ndarray:
        """An (H, W, 3) 8-bit panel of the model's results."""

    def save(self, path: Path) -> None: ...
