"""Memory that one frame after another can use."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from pointops import backend

_HUGE_PAGE = 2 << 20


@dataclass
class Buffers:
    device: torch.device
    reuses_results: bool = False
    _kept: dict[str, Tensor] = field(default_factory=dict)

    def scratch(
        self, name: str, shape: tuple[int, ...], dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Uninitialised."""
        if name not in self._kept or self._kept[name].shape != shape:
            self._kept[name] = new_tensor(shape, dtype, self.device)
        return self._kept[name]

    def result(
        self, name: str, shape: tuple[int, ...], dtype: torch.dtype = torch.float32
    ) -> Tensor:
        if self.reuses_results:
            return self.scratch(name, shape, dtype)
        return new_tensor(shape, dtype, self.device)


def new_tensor(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Uninitialised. Touching fresh memory 4 KB at a time can cost more than filling it."""
    tensor = torch.empty(shape, dtype=dtype, device=device)
    if (
        tensor.nbytes >= _HUGE_PAGE
        and backend.runs_cpu_kernels(tensor)
        and not backend.using_reference()
    ):
        backend.launch("advise_huge_pages", tensor.view(-1).view(torch.uint8))
    return tensor
