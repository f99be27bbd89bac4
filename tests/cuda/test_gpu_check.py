"""`make gpu-check` cannot pass by mistake, and its benchmarks work on a device."""

import shutil

import pytest
import torch

from bench import gpu, gpu_check
from bench.inputs import Inputs

PASSES = "def test_passes(): pass"
FILES = {
    "lacks a package": "import a_package_that_nobody_has",
    "lacks it later": "def test_imports(): import a_package_that_nobody_has",
    "lacks our own": "import pointops.no_such_module",
    "is broken": "1 / 0",
    "hangs": "import time\ndef test_hangs(): time.sleep(600)",
}


@pytest.fixture
def run_tests(tmp_path):
    """Runs files with these contents as the check runs the project's tests."""

    def run(*contents, limit=300):
        shutil.copy("tests/conftest.py", tmp_path)
        for number, content in enumerate(contents):
            (tmp_path / f"test_{number}.py").write_text(content)
        arguments = ["-c", "pyproject.toml", "-m", "", str(tmp_path)]
        return gpu_check.run_tests("tests", [], arguments, limit, tmp_path / "report.json")

    return run


def test_a_missing_package_skips_only_the_tests_that_need_it(run_tests):
    step = run_tests(FILES["lacks a package"], FILES["lacks it later"], PASSES)
    assert step["outcome"] == "passed"
    assert step["tests"] == {"passed": 1, "skipped: a_package_that_nobody_has is not installed": 2}


def test_a_broken_file_fails_the_step_but_silences_no_test(run_tests):
    step = run_tests(FILES["is broken"], FILES["lacks our own"], PASSES)
    assert step["outcome"] == "failed" and step["tests"] == {"failed": 2, "passed": 1}


def test_skipping_everything_is_no_pass(run_tests):
    assert run_tests(FILES["lacks it later"])["outcome"] == "ran no test"


def test_a_hang_is_stopped(run_tests):
    assert run_tests(FILES["hangs"], limit=1)["outcome"] == "timed out"


TIMED = {"role": "ours", "seconds": 1, "error": None}


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ([TIMED, {"role": "peer", "skipped": "open3d is not installed"}], "passed"),
        ([TIMED, {"role": "aside", "failure": "BrokenProcessPool"}], "failed"),
        ([TIMED | {"error": torch.nan}], "failed"),
        ([TIMED, {"role": "ours", "skipped": "out of time"}], "timed out"),
        ([], "failed"),
    ],
)
def test_the_verdict_on_benchmarks(rows, outcome):
    assert gpu_check.judge([{"rows": rows}]) == outcome


@pytest.fixture
def cases():
    frame = gpu.sample_frame().resized(48, 64)
    precision = torch.get_float32_matmul_precision()
    with torch.no_grad():
        yield gpu.cases(Inputs(frame, 24, 1, 0, "cuda"))
    torch.set_float32_matmul_precision(precision)


@pytest.mark.gpu
def test_the_benchmarks_calls_run_on_the_device(cases):
    for case in cases:
        for contestant in case.contestants:
            if contestant.needs or "graph" in contestant.name or "compile" in contestant.name:
                continue
            result = contestant.setup()()
            if case.error:
                error = case.error(contestant.read(result))
                assert error < (0.01 if contestant.role == "ours" else torch.inf), case.name


@pytest.mark.gpu
def test_the_default_model_is_timed_on_changing_frames(cases):
    call = cases[0].contestants[0].setup()
    assert len({call().points.sum().item() for _ in range(3)}) == 3
