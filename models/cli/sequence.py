"""Decomposes many inputs, with decoding, computing and encoding at the same time."""

import contextlib
import dataclasses
import datetime
import errno
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from pointops import InputError
from pointops.models import FrameStream
from pointops.models.base.chunks import LARGE_CHUNK
from pointops.models.base.devices import take_own_gpu
from pointops.models.cli import inputs
from pointops.models.cli.errors import message_of
from pointops.models.cli.pairing import Pair
from pointops.models.cli.results import ResultFolder, Wanted
from pointops.models.display import pictures

_PATIENCE = datetime.timedelta(days=7)  # for the slowest process
_HEADROOM = 1.25  # for frames that are brighter than the first
_BLACK = 1e-12
_MOST_WORKERS = 16

Outcome = tuple[Pair, Callable[[], str]]  # the call returns "done" or "skipped", or raises


class _Batch:
    """The three steps of an input."""

    def __init__(
        self, pairs: list[Pair], settings: inputs.Settings, out: Path, wanted: Wanted
    ) -> None:
        self._out, self._wanted = out, wanted
        self._chosen = {pair.source: inputs.for_source(settings, pair.source) for pair in pairs}
        self.networks = {own.model: inputs.load_networks(own) for own in set(self._chosen.values())}
        self._first_frame: Path | None = None
        self._whites: Mapping[str, float] = {}
        self._albedo_scale = torch.zeros(1)
        self._of_thread = threading.local()
        self.has_light_frames = False  # on a CPU, and small enough for each core to have one

    def take_scales_from(self, pairs: list[Pair]) -> None:
        """Of the first usable frame, so that every process and every rerun has the same."""
        for pair in (pair for pair in pairs if not inputs.is_cloud(pair.source)):
            with contextlib.suppress(InputError, OSError):  # its own turn reports that
                settings = self._settings_of(pair)
                network = self.networks[settings.model]
                stream, data = FrameStream(network), inputs.read(pair.source, settings)
                result, _ = inputs.decompose(data, settings, network, stream)
                if result.shading.amax() < _BLACK:
                    continue
                self._first_frame, self._albedo_scale = pair.source, stream.albedo_scale
                levels = {
                    x: pictures.white_level(getattr(result, x).numpy()) for x in pictures.COLORS
                }
                self._whites = {name: _HEADROOM * level for name, level in levels.items()}
                is_light = inputs.size_of(data) <= LARGE_CHUNK and not settings.estimate_depth
                self.has_light_frames = is_light and network.device.type == "cpu"
                return

    def read(self, pair: Pair) -> tuple[ResultFolder, inputs.Data] | None:
        settings = self._settings_of(pair)
        folder = ResultFolder(
            self._out / pair.name,
            pair.source,
            settings,
            self._wanted,
            self.networks[settings.model],
            self._first_frame,
        )
        if folder.is_finished() and not self._wanted.overwrite:
            return None
        folder.require_free()
        return folder, inputs.read(pair.source, settings)

    def compute(
        self, pair: Pair, job: tuple[ResultFolder, inputs.Data] | None
    ) -> Callable[[], str]:
        """Returns what writes the result."""
        if job is None:
            return lambda: "skipped"
        (folder, data), settings = job, self._chosen[pair.source]
        network, streams = self.networks[settings.model], vars(self._of_thread)
        if self._first_frame and settings.model not in streams:
            streams[settings.model] = FrameStream(network)
            streams[settings.model].albedo_scale.copy_(self._albedo_scale)
        stream = streams.get(settings.model)
        result = inputs.decompose(data, settings, network, stream, **folder.scratch())[0].cpu()

        def write() -> str:
            folder.write(result, data, self._whites)
            return "done"

        return write

    def _settings_of(self, pair: Pair) -> inputs.Settings:
        settings = self._chosen[pair.source]
        if settings.depth and len(pair.depths) != 1:
            raise InputError(f"{len(pair.depths) or 'no'} depth files match its name")
        return dataclasses.replace(settings, depth=pair.depths[0] if pair.depths else None)


def decompose_all(
    pairs: list[Pair], settings: inputs.Settings, out: Path, wanted: Wanted, is_sequence: bool
) -> None:
    from rich.progress import MofNCompleteColumn, Progress  # slow to import

    with _share(settings.device) as (rank, processes):
        batch = _Batch(pairs, settings, out, wanted)
        for model in batch.networks.keys() - {settings.model}:
            print(f"No depth was given, so images go to {model}: no normals or light direction.")
        if is_sequence:
            batch.take_scales_from(pairs)
        pairs = pairs[rank::processes]
        counts: Counter[str] = Counter()
        bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), disable=rank > 0)
        schedule = _side_by_side if batch.has_light_frames else _in_a_pipeline
        with bar, contextlib.closing(schedule(batch, pairs)) as outcomes:
            for pair, outcome in bar.track(outcomes, len(pairs), description="Decomposing"):
                try:
                    counts[outcome()] += 1
                except Exception as error:
                    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                        raise
                    print(
                        f"failed: {pair.source.name}: {message_of(error) or repr(error)}",
                        flush=True,
                    )
                    counts["failed"] += 1
        print(f"{counts['done']} written to {out}, {counts['skipped']} already there")
    if counts["failed"]:
        raise InputError(f"{counts['failed']} of {len(pairs)} inputs failed")


def _in_a_pipeline(batch: _Batch, pairs: list[Pair]) -> Generator[Outcome, None, None]:
    """One input is decoded and another written while this thread computes a third."""
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        writing: Outcome | None = None
        for pair, reading in _ahead(reader, batch.read, pairs, 1):
            written: Future[str] = Future()
            try:
                write = batch.compute(pair, reading())
            except Exception as error:
                write = None
                written.set_exception(error)
            if writing:
                yield writing
            writing = pair, (writer.submit(write) if write else written).result
        if writing:
            yield writing


def _side_by_side(batch: _Batch, pairs: list[Pair]) -> Generator[Outcome, None, None]:
    """A frame for each core. Threads that shared one would wait for those that encode."""
    threads = torch.get_num_threads()
    workers = min(threads + 1, _MOST_WORKERS)  # one is usually waiting for the disk
    torch.set_num_threads(max(threads // workers, 1))
    try:
        with ThreadPoolExecutor(workers) as pool:
            yield from _ahead(pool, lambda x: batch.compute(x, batch.read(x))(), pairs, workers)
    finally:
        torch.set_num_threads(threads)


def _ahead(
    pool: ThreadPoolExecutor, step: Callable[[Pair], Any], pairs: list[Pair], count: int
) -> Iterator[tuple[Pair, Callable[[], Any]]]:
    """Each pair with the call that awaits its step, while `count` more steps are under way."""
    started: deque[tuple[Pair, Callable[[], Any]]] = deque()
    for pair in pairs:
        started.append((pair, pool.submit(step, pair).result))
        if len(started) > count:
            yield started.popleft()
    yield from started


@contextlib.contextmanager
def _share(device: str | None) -> Iterator[tuple[int, int]]:
    """This process's number, and how many there are.

    torchrun stops them all as soon as one reports a failure, so each waits for the others.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield 0, 1
        return
    if device != "cpu":
        take_own_gpu()
    torch.distributed.init_process_group("gloo", timeout=_PATIENCE)
    yield torch.distributed.get_rank(), torch.distributed.get_world_size()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
