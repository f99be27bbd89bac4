"""The emulator agrees with CuTe, and it fails kernels that have been broken on purpose."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.emulator import build

pytestmark = pytest.mark.emulated


def test_fragment_layouts_are_cutes(tmp_path):
    import setup

    cutlass, nvcc = importlib.util.find_spec("cutlass_library"), setup.find_nvcc()
    if not (cutlass and nvcc):
        pytest.skip("needs nvidia-cutlass and nvcc")
    headers = Path(cutlass.origin).parent / "source/include"
    program = tmp_path / "check"
    command = [
        nvcc,
        "-std=c++17",
        "-w",
        f"-I{headers}",
        "tests/emulator/check_fragments.cpp",
        "-o",
        program,
    ]
    subprocess.run(command, check=True)
    assert subprocess.run(program).returncode == 0


def run_with_mutant(folder, changed, before, after, compiled, test):
    """Runs `test` on the emulated module with one edit, which reaches the source `compiled`."""
    sanitize = build.under_address_sanitizer()
    recipe, objects = build.describe(sanitize)
    build.module()
    text = Path("csrc/cuda", changed).read_text()
    assert text.count(before) == 1
    (folder / "cuda").mkdir()
    (folder / "cuda" / compiled).write_text(Path("csrc/cuda", compiled).read_text())
    (folder / "cuda" / changed).write_text(text.replace(before, after))
    compiler, *flags = recipe.compile_command(compiled)
    mutant = folder / "mutant.o"
    subprocess.run(
        [compiler, f"-I{folder}", *flags, "-O1", "-c", folder / "cuda" / compiled, "-o", mutant],
        check=True,
    )
    others = [
        objects / recipe.name / f"{Path(source).name}.o"
        for source in recipe.sources
        if Path(source).name != compiled
    ]
    subprocess.run(
        [*recipe.link_command(), "-shared", mutant, *others, "-o", folder / "mutant.so"], check=True
    )
    environment = os.environ | {"POINTOPS_EMULATED_MODULE": str(folder / "mutant.so")}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-xqs",
        "-m",
        "emulated",
        "-p",
        "no:cacheprovider",
        test,
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode != 0
    return result.stdout + result.stderr


def test_a_removed_barrier_is_caught(tmp_path):
    barrier = "gpu::block_barrier();  // the layer's output is complete"
    test = "tests/nn/test_shared_mlp.py::test_batches"
    assert "not close" in run_with_mutant(tmp_path, "stack.h", barrier, "//", "shared_mlp.cu", test)


def test_a_swapped_fragment_is_caught(tmp_path):
    before, after = (
        "b[n].word[2 * step], b[n].word[2 * step + 1]",
        "b[n].word[2 * step + 1], b[n].word[2 * step]",
    )
    test = "tests/cuda/test_precision.py::test_operands_are_rounded_and_sums_are_not"
    assert "AssertionError" in run_with_mutant(
        tmp_path, "tile.h", before, after, "shared_mlp.cu", test
    )


def test_an_out_of_bounds_write_is_caught(tmp_path):
    if not build.under_address_sanitizer():
        pytest.skip("needs AddressSanitizer: make test-sanitized")
    before, after = "i < count * columns", "i <= count * columns"
    test = "tests/ops/test_backproject.py::test_holes"
    output = run_with_mutant(tmp_path, "backproject.cu", before, after, "backproject.cu", test)
    assert "heap-buffer-overflow" in output and "WRITE of size" in output
