"""`make gpu-check`: builds, tests and times the CUDA kernels, offline, and reports all of it.

A step that fails or runs out of time is recorded, and the next one runs. The package need not be
installed. This process imports pointops only once the build is done.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from typer import Option

BUILD = Path("build/gpu-check")
_SECONDS = 460  # in all
_PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "--tb=short",
    "-p",
    "no:cacheprovider",
    "-m",
    "gpu",
    "-o",
    f"pythonpath={BUILD} .",
]
_SANITIZED = (
    "test_separate_queries or test_noisy_frames or test_a_batch_comes or test_kernels_match "
    "or test_batches or test_pruning or test_whole_model"
)


def main(
    out: Annotated[Path, Option(help="The report; logs go beside it.")] = Path(
        "bench/results/gpu.json"
    ),
    rehearse: Annotated[
        bool, Option(help="Run everything that needs no GPU, on tiny inputs.")
    ] = False,
) -> None:
    """Build, test and benchmark the CUDA kernels."""
    if not (rehearse or torch.cuda.is_available()):
        sys.exit(
            "error: torch sees no GPU; `make gpu-check REHEARSE=1` runs the parts that need none"
        )
    deadline = time.monotonic() + _SECONDS
    out.parent.mkdir(parents=True, exist_ok=True)
    os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD.resolve()), os.getcwd()])
    sys.path.insert(0, str(BUILD.resolve()))
    os.environ["TORCH_CUDA_ARCH_LIST"] = (
        "9.0" if rehearse else "{}.{}".format(*torch.cuda.get_device_capability())
    )

    build = f"import setup, pathlib; setup.build_into(pathlib.Path('{BUILD}'))"
    steps = [
        _step("build", [sys.executable, "-c", build], 150, out),
        _step("tests", _PYTEST, 100, out),
    ]
    for tool in () if rehearse else ("memcheck", "racecheck"):
        sanitizer = [
            shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer",
            f"--tool={tool}",
            "--error-exitcode=1",
        ]
        sanitizer += ["--kernel-name=kns=pointops"]
        # Without torch's cache each tensor is its own allocation, whose ends the sanitizer can see.
        uncached = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
        steps.append(
            _step(tool, [*uncached, *sanitizer, *_PYTEST, "--small", "-k", _SANITIZED], 40, out)
        )
    steps.append(_benchmark(out, rehearse, steps, deadline))
    for step in steps:
        print(f"{step['name']:10} {step['outcome']} in {step['seconds']} s")
    if any(step["outcome"] != "passed" for step in steps):
        raise typer.Exit(1)


def _step(name: str, command: list[str], limit: float, out: Path) -> dict[str, Any]:
    start, log = time.monotonic(), out.with_name(f"gpu-{name}.log")
    with open(log, "w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
        try:
            outcome = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            outcome = "timed out"
    lines = log.read_text(errors="replace").splitlines()
    print(
        f"{name}: {outcome}", *lines[-1 if outcome == "passed" else -25 :], sep="\n  ", flush=True
    )
    return {
        "name": name,
        "outcome": outcome,
        "seconds": round(time.monotonic() - start),
        "last_line": "".join(lines[-1:]),
    }


def _benchmark(
    out: Path, rehearse: bool, steps: list[dict[str, Any]], deadline: float
) -> dict[str, Any]:
    from bench import report
    from bench.harness import run_suites
    from bench.inputs import Inputs, default_frame

    frame = default_frame().resized(*((48, 64) if rehearse else (480, 640)))
    inputs = Inputs(
        frame, 32 if rehearse else 512, torch.get_num_threads(), 0.2, "cpu" if rehearse else "cuda"
    )
    start = time.monotonic()
    step: dict[str, Any] = {"name": "benchmarks", "outcome": "passed"}
    results = []
    try:
        for result in run_suites(
            ["gpu"], inputs, "^(?!torch.compile)" if rehearse else "", deadline
        ):
            report.print_case(result)
            results.append(result)
            report.write_json(out, inputs, results, steps=steps)
    except Exception as error:  # the report must be written whatever went wrong
        step |= {"outcome": "failed", "last_line": repr(error)}
        print(f"benchmarks: {error!r}")
    if any(
        "failure" in row and row["role"] == "ours" for result in results for row in result["rows"]
    ):
        step["outcome"] = "failed"
    step["seconds"] = round(time.monotonic() - start)
    report.write_json(out, inputs, results, steps=[*steps, step])
    return step


if __name__ == "__main__":
    typer.run(main)
