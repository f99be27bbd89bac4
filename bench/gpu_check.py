"""`make gpu-check`: builds, tests and times the CUDA kernels, offline, and reports all of it.

A step that fails or runs out of time is recorded, and the next one runs. The package need not be
installed. This process imports pointops only once the build is done.
"""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

import torch
import typer
from typer import Option

Step = dict[str, Any]
BUILD = Path("build/gpu-check")
_SECONDS = {"all": 460, "build": 120, "tests": 150, "sanitizers": 130}  # benchmarks get the rest
_REHEARSAL_PATIENCE = 10  # times as long, for a small machine that emulates the kernels
_SECONDS_TO_STOP = 5  # for an interrupted pytest to say what it found
_SANITIZERS = ("memcheck", "racecheck")
_SANITIZED = [
    *("tests/ops", "tests/nn", "tests/cuda/test_precision.py", "--small", "-k"),
    "test_separate_queries or test_noisy_frames or test_a_batch_comes or test_kernels_match "
    "or test_batches or test_pruning or test_whole_model",
]


def main(
    out: Annotated[Path, Option(help="The report; logs go beside it.")] = Path(
        "bench/results/gpu.json"
    ),
    rehearse: Annotated[
        bool, Option(help="Test on the stand-in device, and benchmark tiny inputs on the CPU.")
    ] = False,
) -> None:
    """Build, test and benchmark the CUDA kernels."""
    if not (rehearse or torch.cuda.is_available()):
        sys.exit("error: torch sees no GPU; `make gpu-check REHEARSE=1` needs none")
    patience = _REHEARSAL_PATIENCE if rehearse else 1
    seconds = {name: patience * limit for name, limit in _SECONDS.items()}
    deadline = time.monotonic() + seconds["all"]
    out.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD.resolve()), os.getcwd()])
    sys.path.insert(0, str(BUILD.resolve()))
    major, minor = (9, 0) if rehearse else torch.cuda.get_device_capability()
    os.environ["TORCH_CUDA_ARCH_LIST"] = f"{major}.{minor}"
    device = ["--stand-in"] if rehearse else []

    def sanitize(tool: str) -> Step:
        wrapper = [] if rehearse else _sanitizer(tool)
        return run_tests(tool, wrapper, [*device, *_SANITIZED], seconds["sanitizers"], out)

    build = f"import setup, pathlib; setup.build_into(pathlib.Path('{BUILD}'))"
    steps = [_run("build", [sys.executable, "-c", build], seconds["build"], out)]
    steps.append(run_tests("tests", [], device, seconds["tests"], out))
    with ThreadPoolExecutor() as side_by_side:
        steps += side_by_side.map(sanitize, _SANITIZERS)
    out.write_text(json.dumps({"steps": steps}, indent=1))  # in case pointops cannot be imported
    steps.append(_benchmark(out, rehearse, steps, deadline))
    for step in steps:
        print(f"{step['name']:10} {step['outcome']} in {step['seconds']} s")
    if any(step["outcome"] != "passed" for step in steps):
        raise typer.Exit(1)


def _sanitizer(tool: str) -> list[str]:
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    options = [f"--tool={tool}", "--error-exitcode=1", "--kernel-name=kns=pointops"]
    # Without torch's cache each tensor is its own allocation, whose ends the sanitizer can see.
    return ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", program, *options]


def run_tests(name: str, wrapper: list[str], arguments: list[str], limit: float, out: Path) -> Step:
    """Neither a missing package nor a broken file stops the other tests, and some must pass."""
    results = out.with_name(f"gpu-{name}.xml")
    results.unlink(missing_ok=True)
    command = [*wrapper, sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu"]
    command += ["-p", "no:cacheprovider", "-o", f"pythonpath={BUILD} .", f"--junitxml={results}"]
    command += ["--skip-uninstalled", "--continue-on-collection-errors", *arguments]
    step = _run(name, command, limit, out)
    step["tests"] = Counter(_outcomes(results) if results.exists() else [])
    if step["outcome"] == "passed" and not step["tests"]["passed"]:
        step["outcome"] = "ran no test"
    print("".join(f"  {name}: {n} {outcome}\n" for outcome, n in step["tests"].items()), end="")
    return step


def _outcomes(results: Path) -> list[str]:
    """Each test's, with the reason for a skip."""
    outcomes = []
    for test in ElementTree.parse(results).iterfind(".//testcase[@name]"):
        if (skip := test.find("skipped")) is not None:
            reason = (skip.text or "").rpartition(": ")[2]  # for a whole file, it ends a tuple
            outcomes.append("skipped: " + re.sub(r"""['"]|\)$""", "", reason))
        elif test.find("failure") is None and test.find("error") is None:
            outcomes.append("passed")
        else:
            outcomes.append("failed")
    return outcomes


def _run(name: str, command: list[str], limit: float, out: Path) -> Step:
    start, log = time.monotonic(), out.with_name(f"gpu-{name}.log")
    with open(log, "w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
        try:
            outcome = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "timed out"
        finally:
            _stop(process)
    lines = log.read_text(errors="replace").splitlines()
    shown = [] if outcome == "passed" else lines[-25:]
    print("\n  ".join([f"{name}: {outcome}", *shown]), flush=True)
    seconds = round(time.monotonic() - start)
    return {"name": name, "outcome": outcome, "seconds": seconds, "last_line": "".join(lines[-1:])}


def _stop(process: subprocess.Popen) -> None:
    for request in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, request)
            process.wait(_SECONDS_TO_STOP)


def _benchmark(out: Path, rehearse: bool, steps: list[Step], deadline: float) -> Step:
    from bench import gpu, report
    from bench.harness import run_suites
    from bench.inputs import Inputs, default_frame

    size, side, device = ((48, 64), 32, "cpu") if rehearse else ((480, 640), 512, "cuda")
    frame = default_frame() if os.environ.get("POINTOPS_DATA") else gpu.sample_frame()
    inputs = Inputs(frame.resized(*size), side, torch.get_num_threads(), 0.2, device)
    start = time.monotonic()
    step: Step = {"name": "benchmarks", "outcome": "unfinished"}
    results: list[report.Result] = []

    def measure(contestants: str, cases: str = "") -> None:
        for result in run_suites(["gpu"], inputs, contestants, deadline, cases):
            report.print_case(result)
            results.append(result)
            report.write_json(out, inputs, results, steps=[*steps, step])

    try:
        measure("^(?!torch.compile)")
        step["outcome"] = judge(results)
        if not rehearse:  # compiling takes minutes, so it gets only the time that is left
            measure("^(pointops|torch.compile)", "^(network|training)")
        if judge(results) == "failed":
            step["outcome"] = "failed"
    except Exception as error:  # the report must be written whatever went wrong
        traceback.print_exc()
        step |= {"outcome": "failed", "last_line": repr(error)}
    step["seconds"] = round(time.monotonic() - start)
    report.write_json(out, inputs, results, steps=[*steps, step])
    return step


def judge(results: list[dict[str, Any]]) -> str:
    """Benchmarks pass if none crashed or gave NaN, and all of pointops' own were timed."""
    rows = [row for result in results for row in result["rows"]]
    ours = [row for row in rows if row["role"] == "ours"]
    if not ours or any("failure" in row for row in rows):
        return "failed"
    if not all(math.isfinite(row.get("error") or 0) for row in ours):
        return "failed"
    return "passed" if all("seconds" in row for row in ours) else "timed out"


if __name__ == "__main__":
    typer.run(main)
