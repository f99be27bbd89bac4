"""Each example's tensors, kept on disk until the content of a file or a setting changes."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import safetensors
import safetensors.torch
import torch
from rich.progress import track
from torch import Tensor
from torch.utils.data import DataLoader

from pointops import InputError
from pointops.models.base.outputs import OutputFile, digest_of
from pointops.models.data.example import Source


class Cache:
    """`settings` must name everything that `make` depends on. float32 is stored as float16."""

    def __init__(
        self,
        folder: Path,
        sources: Sequence[Source],
        make: Callable[[Source], dict[str, Tensor]],
        settings: str,
    ) -> None:
        self._sources, self._make = sources, make
        digest = functools.cache(digest_of)

        @functools.cache  # renders share thousands of assets
        def content_of(files: tuple[Path, ...]) -> str:
            return _key([(path.name, digest(path)) for path in files])

        keys = (_key((source.name, content_of(source.files), settings)) for source in sources)
        # Sub-folders keep it quick to look for an entry's leftovers.
        self._paths = [folder / key[:2] / f"{key}.safetensors" for key in keys]

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load_file(self._paths[index])
        except (FileNotFoundError, safetensors.SafetensorError):  # someone tidied the cache
            if problem := self._store(index):
                raise InputError(problem) from None
            return safetensors.torch.load_file(self._paths[index])

    def name(self, index: int) -> str:
        return self._sources[index].name

    def fill(self, share: int = 0, shares: int = 1) -> None:
        """Makes what is missing, so that a bad example is found before training starts."""
        missing = [i for i in range(share, len(self), shares) if not self._paths[i].exists()]
        workers = min(torch.get_num_threads(), len(missing) // 16)
        store: Any = self._store  # with no batch size, a loader collates each item by itself
        problems = DataLoader[str](
            cast(Any, missing),
            None,
            collate_fn=store,
            num_workers=workers,
            worker_init_fn=_use_one_thread,
        )
        for problem in track(
            problems, "Preparing frames", transient=True, disable=share > 0 or not missing
        ):
            if problem:
                raise InputError(problem)

    def _store(self, index: int) -> str:
        """Returns a bad sample's message, which a worker would bury in a traceback if raised."""
        try:
            made = self._make(self._sources[index])
        except (InputError, OSError) as error:
            return f"sample {self.name(index)}: {error}"
        tensors = {key: _compact(values) for key, values in made.items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            return f"sample {self.name(index)}: its labels are not finite; is its albedo black?"
        OutputFile(self._paths[index], overwrite=True).write(safetensors.torch.save(tensors))
        return ""


def _compact(values: Tensor) -> Tensor:
    return (values.half() if values.dtype == torch.float32 else values).contiguous()


def _key(values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _use_one_thread(worker: int) -> None:
    """NumPy's idle threads would spin on the other workers' cores."""
    import threadpoolctl  # training from a full cache does without it

    threadpoolctl.threadpool_limits(1)
