"""Runs each contestant in a process of its own, so that none inherits threads or memory."""

import ctypes
import importlib
import importlib.util
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from bench.inputs import Inputs

SUITES = (
    "backproject",
    "rgbd_to_cloud",
    "estimate_normals",
    "knn",
    "voxel_downsample",
    "network",
    "training",
    "frame",
)
Call = Callable[[], Any]


@dataclass(frozen=True)
class Contestant:
    """`setup` converts the inputs and returns the call to time; `read` makes its result an array.

    Ratios are taken against the fastest "peer". An "aside" does another job or uses another precision.
    """

    name: str
    setup: Callable[[], Call]
    read: Callable[[Any], Any] = lambda result: result
    role: Literal["ours", "peer", "aside"] = "peer"
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    name: str
    contestants: list[Contestant]
    error: Callable[[Any], float] | None = None
    error_meaning: str = ""


def run_suites(suites: Sequence[str], inputs: Inputs, only: str) -> Iterator[dict[str, Any]]:
    os.environ["OMP_NUM_THREADS"] = str(inputs.threads)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bench.harness"])
    for suite in suites:
        for case_index, case in enumerate(_cases(suite, inputs)):
            rows = []
            for index, contestant in enumerate(case.contestants):
                if not re.search(only, contestant.name):
                    continue
                row: dict[str, Any] = {"name": contestant.name, "role": contestant.role}
                rows.append(row)
                if missing := [
                    name for name in contestant.needs if not importlib.util.find_spec(name)
                ]:
                    row["skipped"] = f"{missing[0]} is not installed"
                    continue
                with ProcessPoolExecutor(1, context) as pool:
                    job = pool.submit(_measure, suite, case_index, index, inputs)
                if failure := job.exception():
                    if contestant.role != "ours" and re.search(
                        "allocate memory|out of memory", str(failure)
                    ):
                        row["skipped"] = "out of memory"
                    else:
                        row["failure"] = f"{type(failure).__name__}: {failure}"[:200]
                    continue
                figures, result = job.result()
                row |= figures | {"error": case.error(result) if case.error else None}
            _add_ratios(rows)
            yield {
                "case": f"{suite}: {case.name}",
                "error_meaning": case.error_meaning,
                "rows": rows,
            }


def _cases(suite: str, inputs: Inputs) -> list[Case]:
    return importlib.import_module(f"bench.{suite}").cases(inputs)


def _add_ratios(rows: list[dict[str, Any]]) -> None:
    timed = [row for row in rows if "seconds" in row]
    fastest = min((row["seconds"] for row in timed if row["role"] == "peer"), default=None)
    for row in timed:
        row["ratio"] = fastest and fastest / row["seconds"]


@torch.no_grad()
def _measure(suite: str, case_index: int, index: int, inputs: Inputs) -> tuple[dict[str, Any], Any]:
    torch.set_num_threads(inputs.threads)
    case = _cases(suite, inputs)[case_index]
    contestant = case.contestants[index]
    call = contestant.setup()
    ctypes.CDLL(None).malloc_trim(0)
    resident = _memory("VmRSS")
    call()  # compiles, and fills caches and arenas
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    times: list[float] = []
    while sum(times) < inputs.seconds or (len(times) < 3 and sum(times) < 5 * inputs.seconds):
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    figures = {
        "seconds": min(times),
        "runs": len(times),
        "peak_bytes": max(_memory("VmHWM") - resident, 0),
    }
    return figures, contestant.read(result) if case.error else None


def _memory(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])
