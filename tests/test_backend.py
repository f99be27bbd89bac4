import os
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from pointops import backend, use_reference


def test_cuda_tensors_without_the_cuda_module_say_how_to_build_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "_pointops_cuda", None)
    monkeypatch.setattr(backend, "_load", backend._load.__wrapped__)
    with pytest.raises(RuntimeError, match=r"without CUDA kernels.*nvcc.*pip install"):
        backend.kernels_for(torch.device("cuda"))


@pytest.mark.skipif(
    not backend.cuda_is_built() or torch.cuda.is_available(), reason="needs nvcc and no GPU"
)
def test_the_cuda_module_loads_with_no_gpu_and_reports_that():
    module = backend.kernels_for(torch.device("cuda"))
    with pytest.raises(RuntimeError, match="CUDA error"):
        module.check_device(module.Context(0, 0, 0, None))


def test_a_build_is_stale_once_any_source_changes(monkeypatch, tmp_path):
    shutil.copytree("csrc", tmp_path / "csrc")
    (tmp_path / "setup.py").touch()
    (tmp_path / "csrc/.#kernel.h").symlink_to("an editor's lock")
    monkeypatch.setattr(backend, "_CHECKOUT", tmp_path)
    backend._load.__wrapped__("_pointops_cpu_baseline")
    with open(tmp_path / "csrc/core/xyz.h", "a") as source:
        source.write("\n")
    with pytest.raises(RuntimeError, match="built from other sources"):
        backend._load.__wrapped__("_pointops_cpu_baseline")


def test_without_sources_the_modules_must_come_from_one_build(monkeypatch, tmp_path):
    monkeypatch.setattr(backend, "_CHECKOUT", tmp_path)
    backend._load.__wrapped__("_pointops_cpu_baseline")
    left_over = SimpleNamespace(SOURCE_HASH="0" * 64, __file__="_pointops_cuda.so")
    monkeypatch.setitem(sys.modules, "_pointops_cuda", left_over)
    with pytest.raises(RuntimeError, match="built from other sources"):
        backend._load.__wrapped__("_pointops_cuda")


@pytest.mark.parametrize(("count", "error"), [(5, IndexError), (7, TypeError)])
def test_a_kernel_refuses_the_wrong_number_of_arguments(count, error):
    with pytest.raises(error):
        backend.launch("knn", *[torch.rand(1, 4, 3)] * count)


def test_forking_looks_no_module_up_again(monkeypatch):
    def fork():
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)

    fork()
    looked_up = []
    monkeypatch.setattr("importlib.util.find_spec", looked_up.append)
    fork()
    assert looked_up == []


def test_the_kernels_link_no_torch_library():
    path = backend.kernels_for(torch.device("cpu")).__file__
    linked = subprocess.check_output(["ldd", path], text=True)
    assert "libgomp" in linked and "libtorch" not in linked and "libc10" not in linked


def test_use_reference_holds_for_one_thread():
    seen = []
    with use_reference():
        thread = threading.Thread(target=lambda: seen.append(backend.using_reference()))
        thread.start(), thread.join()
        seen.append(backend.using_reference())
    assert seen == [False, True] and not backend.using_reference()
