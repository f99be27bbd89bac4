"""Decomposes many frames. One is decoded and another written while a third is computed."""

import contextlib
import dataclasses
import datetime
import errno
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from pointops import InputError
from pointops.models.base.devices import take_own_gpu
from pointops.models.cli import inputs
from pointops.models.cli.errors import message_of
from pointops.models.cli.pairing import Pair
from pointops.models.cli.results import Format, ResultFolder

_PATIENCE = datetime.timedelta(days=7)  # for the slowest process


def decompose_all(
    pairs: list[Pair], settings: inputs.Settings, out: Path, kind: Format | None, overwrite: bool
) -> None:
    from rich.progress import MofNCompleteColumn, Progress  # slow to import

    with _share(settings.device) as (rank, processes):
        pairs = pairs[rank::processes]
        chosen = {pair.source: inputs.for_source(settings, pair.source) for pair in pairs}
        networks = {own: inputs.load_networks(own) for own in set(chosen.values())}
        for model in {own.model for own in networks} - {settings.model}:
            print(f"No depth was given, so images go to {model}: no normals or light direction.")
        counts: Counter[str] = Counter()

        def read(pair: Pair) -> tuple[ResultFolder, inputs.Data] | None:
            if settings.depth and len(pair.depths) != 1:
                raise InputError(f"{len(pair.depths) or 'no'} depth files match its name")
            own, network = chosen[pair.source], networks[chosen[pair.source]]
            own = dataclasses.replace(own, depth=pair.depths[0] if pair.depths else None)
            folder = ResultFolder(out / pair.name, pair.source, own, kind, network, overwrite)
            if folder.is_finished() and not overwrite:
                return None
            folder.require_free()
            return folder, inputs.read(pair.source, own)

        @contextlib.contextmanager
        def reporting(pair: Pair) -> Iterator[None]:
            try:
                yield
            except Exception as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                print(f"failed: {pair.source.name}: {message_of(error) or repr(error)}", flush=True)
                counts["failed"] += 1

        def finish(writing: tuple[Pair, Future[None]] | None) -> None:
            if writing:
                with reporting(writing[0]):
                    writing[1].result()
                    counts["done"] += 1

        bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), disable=rank > 0)
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer, bar:
            readings = (reader.submit(read, pair) for pair in pairs)
            ahead, writing = next(readings, None), None
            for pair in bar.track(pairs, description="Decomposing"):
                reading, ahead, write = ahead, next(readings, None), None
                with reporting(pair):
                    assert reading is not None
                    if (job := reading.result()) is None:
                        counts["skipped"] += 1
                        continue
                    folder, data = job
                    result, _ = inputs.decompose(
                        data, settings, networks[chosen[pair.source]], **folder.scratch()
                    )
                    write = partial(folder.write, result.cpu(), data)
                finish(writing)
                writing = (pair, writer.submit(write)) if write else None
            finish(writing)
        print(f"{counts['done']} written to {out}, {counts['skipped']} already there")
    if counts["failed"]:
        raise InputError(f"{counts['failed']} of {len(pairs)} inputs failed")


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
