"""Runs each contestant in a process of its own, so that none inherits threads or memory."""

import ctypes
import importlib
import importlib.util
import math
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

import torch

from bench.inputs import Inputs

_PRELOADED = ["open3d", "onnx", "torch.onnx"]
Call = Callable[[], Any]


class Suite(NamedTuple):
    """`python -m bench` offers each module here that has one as `SUITE`, and `cases(inputs)`."""

    by_default: bool = True  # else it runs only when named
    ranked: bool = False  # in one table, having too many cases for a chart
    longest_warm_up: float = math.inf  # seconds; a longer first call counts as a measurement


def find_suites() -> dict[str, Suite]:
    """The other modules are not imported, as some need more packages."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    names = [path.stem for path in paths if re.search("^SUITE = ", path.read_text(), re.MULTILINE)]
    return {name: _module(name).SUITE for name in names}


@dataclass(frozen=True)
class Contestant:
    """`setup` converts the inputs and returns the call to time; `read` makes its result an array.

    Ratios are taken against the fastest "peer". An "aside" does another job, rounds more, or has a
    network that was rewritten by hand.
    """

    name: str
    setup: Callable[[], Call]
    read: Callable[[Any], Any] = lambda result: result
    role: Literal["ours", "peer", "aside"] = "peer"
    needs: tuple[str, ...] = ()
    in_this_process: bool = True  # else its memory is not measured


@dataclass(frozen=True)
class Case:
    name: str
    contestants: list[Contestant]
    error: Callable[[Any], float] | None = None
    error_meaning: str = ""


class Plan(NamedTuple):
    """A case whose inputs are made only when it runs."""

    name: str
    make: Callable[[], Case]


def run_suites(
    suites: Sequence[str], inputs: Inputs, only: str, deadline: float | None = None, cases: str = ""
) -> Iterator[dict[str, Any]]:
    """`only` and `cases` are patterns for names. `deadline` is on time.monotonic's clock."""
    os.environ["OMP_NUM_THREADS"] = str(inputs.threads)
    # Forking from a process that has imported these saves seconds for each contestant.
    multiprocessing.set_forkserver_preload([*_PRELOADED, *(f"bench.{suite}" for suite in suites)])
    for suite in suites:
        for case_index, planned in enumerate(_module(suite).cases(inputs)):
            if not re.search(cases, planned.name):
                continue
            case = _made(planned)
            rows = [
                {"name": contestant.name, "role": contestant.role}
                | _outcome(case, contestant, (suite, case_index, index, inputs), deadline)
                for index, contestant in enumerate(case.contestants)
                if re.search(only, contestant.name)
            ]
            _add_ratios(rows)
            yield {
                "case": f"{suite}: {case.name}",
                "error_meaning": case.error_meaning,
                "rows": rows,
            }


def _outcome(
    case: Case, contestant: Contestant, address: tuple, deadline: float | None
) -> dict[str, Any]:
    if missing := [name for name in contestant.needs if not importlib.util.find_spec(name)]:
        return {"skipped": f"{missing[0]} is not installed"}
    if deadline and time.monotonic() > deadline:
        return {"skipped": "out of time"}
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context) as pool:
        job = pool.submit(_measure, *address)
        if not wait([job], deadline and deadline - time.monotonic()).done:
            for child in multiprocessing.active_children():
                child.kill()
            return {"skipped": "out of time"}
    if failure := job.exception():
        if contestant.role != "ours" and re.search("allocate memory|out of memory", str(failure)):
            return {"skipped": "out of memory"}
        return {"failure": f"{type(failure).__name__}: {failure}"[:200]}
    figures, result = job.result()
    return figures | {"error": case.error(result) if case.error else None}


def _module(suite: str) -> ModuleType:
    return importlib.import_module(f"bench.{suite}")


def _made(case: Case | Plan) -> Case:
    return case.make() if isinstance(case, Plan) else case


def _add_ratios(rows: list[dict[str, Any]]) -> None:
    timed = [row for row in rows if "seconds" in row]
    fastest = min((row["seconds"] for row in timed if row["role"] == "peer"), default=None)
    for row in timed:
        row["ratio"] = fastest and fastest / row["seconds"]


@torch.no_grad()
def _measure(suite: str, case_index: int, index: int, inputs: Inputs) -> tuple[dict[str, Any], Any]:
    torch.set_num_threads(inputs.threads)
    case = _made(_module(suite).cases(inputs)[case_index])
    contestant = case.contestants[index]
    call = contestant.setup()
    on_gpu = inputs.device == "cuda"
    ctypes.CDLL(None).malloc_trim(0)
    resident = torch.cuda.memory_allocated() if on_gpu else _memory("VmRSS")

    def finished_call() -> Any:
        result = call()
        if on_gpu:
            torch.cuda.synchronize()
        return result

    def reset_peak() -> None:
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        else:
            Path("/proc/self/clear_refs").write_text("5")

    reset_peak()
    start = time.perf_counter()
    result = finished_call()  # compiles, and fills caches and arenas
    times = [time.perf_counter() - start]
    if times[0] < getattr(_module(suite), "SUITE", Suite()).longest_warm_up:
        times, result = [], None
        reset_peak()
    while sum(times) < inputs.seconds or (len(times) < 3 and sum(times) < 5 * inputs.seconds):
        result = None
        start = time.perf_counter()
        result = finished_call()
        times.append(time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() if on_gpu else _memory("VmHWM")
    peak_bytes = max(peak - resident, 0) if contestant.in_this_process else None
    figures = {"seconds": min(times), "runs": len(times), "peak_bytes": peak_bytes}
    return figures, contestant.read(result) if case.error else None


def _memory(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status[field].split()[0])
