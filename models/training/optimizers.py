"""The optimisers of a stage. Each parameter group has a `factor` on the recipe's learning rate."""

from typing import Any

import torch
from torch import nn

from pointops.models.training.tasks.base import Task

_NARROWEST_FOR_MUON = 16  # narrower matrices are a network's inputs and outputs


def make_optimizers(task: Task, kind: str) -> list[torch.optim.Optimizer]:
    """Adam for everything or, if `kind` is "muon", Muon for the hidden layers' matrices."""
    groups: dict[tuple[bool, float], list[nn.Parameter]] = {}
    for name, parameter in task.model.named_parameters():
        if parameter.requires_grad:
            is_hidden = parameter.dim() == 2 and min(parameter.shape) >= _NARROWEST_FOR_MUON
            key = kind == "muon" and is_hidden, task.rate_factor(name)
            groups.setdefault(key, []).append(parameter)
    for_adam: list[Any] = []
    for_muon: list[Any] = []
    for (by_muon, factor), group in groups.items():
        (for_muon if by_muon else for_adam).append({"params": group, "factor": factor})
    adam = torch.optim.Adam(for_adam, fused=True)
    if not for_muon:
        return [adam]
    muon = torch.optim.Muon(
        for_muon, weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"
    )
    return [adam, muon]
