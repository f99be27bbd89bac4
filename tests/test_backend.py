import subprocess
import sys
import threading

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


def test_a_stale_binary_gives_a_message(monkeypatch):
    monkeypatch.setattr(backend, "INTERFACE_VERSION", -1)
    with pytest.raises(RuntimeError, match="built from other sources"):
        backend._load.__wrapped__("_pointops_cpu_baseline")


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
