"""A cloud by chunks, perhaps shared among processes, and an image by tiles."""

import enum
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pointops.models.base.buffers import new_tensor

Item = TypeVar("Item")
Progress = Callable[[str, float], None]  # gets a pass's name, and the share of it that is done
SMALL_CHUNK = 30_000  # keeps torch's element-wise steps in cache; a power of two would alias
MEDIUM_CHUNK = 1 << 19  # has far more points than voxels
LARGE_CHUNK = 1 << 21  # the fused layers gain from seeing many rows; a GPU always takes this
_CPU_TILE, _GPU_TILE = 1 << 16, 1 << 23  # pixels: within the cache, and 1 GB
_TILE_WIDTH = 8192


class Chunk(enum.Enum):
    SMALL, MEDIUM, LARGE = range(3)


@dataclass(frozen=True)
class Stream:
    count: int  # in this process
    device: torch.device  # where a chunk is worked on
    progress: Progress | None = None
    group: Any = None  # of torch.distributed
    spill_to: str | os.PathLike[str] | None = None

    @property
    def is_whole(self) -> bool:
        """Whether one call can take all of the cloud."""
        return self.count <= LARGE_CHUNK and self.group is None and self.spill_to is None

    def chunks(self, name: str, kind: Chunk = Chunk.LARGE) -> Iterator[slice]:
        """One pass over the rows. An empty share has one empty chunk."""
        on_cpu = {Chunk.SMALL: SMALL_CHUNK, Chunk.MEDIUM: MEDIUM_CHUNK, Chunk.LARGE: LARGE_CHUNK}
        size = on_cpu[kind] if self.device.type == "cpu" else LARGE_CHUNK
        for start in range(0, max(self.count, 1), size):
            if self.progress:
                self.progress(name, start / max(self.count, 1))
            yield slice(start, start + size)

    def tiles(self, name: str, image: Tensor) -> Iterator[tuple[slice, slice]]:
        """One pass over an image."""
        for rows, columns in tiles(image):
            if self.progress:
                self.progress(name, rows.start / len(image))
            yield rows, columns

    def gather(self, values: Tensor) -> Tensor:
        """The rows of `values` in every process, in rank order."""
        if self.group is None:
            return values
        return torch.cat(self.gather_objects([values.cpu()])).to(values.device)

    def gather_objects(self, items: list[Item]) -> list[Item]:
        """The items of every process, in rank order."""
        if self.group is None:
            return items
        parts: list[Any] = [None] * torch.distributed.get_world_size(self.group)
        torch.distributed.all_gather_object(parts, items, self.group)
        return [item for part in parts for item in part]

    def share(self, name: str, jobs: list[Item]) -> Iterator[Item]:
        """One pass over this process's part of some jobs that every process knows."""
        if self.group is not None:
            rank = torch.distributed.get_rank(self.group)
            ranks = torch.distributed.get_world_size(self.group)
            jobs = jobs[len(jobs) * rank // ranks : len(jobs) * (rank + 1) // ranks]
        for index, job in enumerate(jobs):
            if self.progress:
                self.progress(name, index / len(jobs))
            yield job

    def quiet(self) -> "Stream":
        return replace(self, progress=None)

    def new_layer(self, dtype: torch.dtype, *row: int) -> Tensor:
        """An uninitialised value for each row: on the device, or in a file that has no name."""
        if self.spill_to is None or self.count == 0:
            device = self.device if self.spill_to is None else torch.device("cpu")
            return new_tensor((self.count, *row), dtype, device)
        if not os.path.isdir(self.spill_to):
            raise NotADirectoryError(f"spill_to must be a folder, got {self.spill_to}")
        with tempfile.TemporaryFile(dir=self.spill_to) as file:
            size = self.count * int(np.prod(row)) * dtype.itemsize
            os.posix_fallocate(file.fileno(), 0, size)  # a full disk would otherwise be a crash
            return torch.from_numpy(np.memmap(file, np.uint8, "r+")).view(dtype).view(-1, *row)


def tiles(image: Tensor) -> Iterator[tuple[slice, slice]]:
    height, width = image.shape[:2]
    rows = (_GPU_TILE if image.is_cuda else _CPU_TILE) // min(width, _TILE_WIDTH)
    for top in range(0, height, rows):
        for left in range(0, width, _TILE_WIDTH):
            yield slice(top, top + rows), slice(left, left + _TILE_WIDTH)
