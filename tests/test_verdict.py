"""A GPU is chosen by default only once it has passed the self-test. The CPU plays the card here."""

import contextlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

import pointops
from pointops import backend, verdict
from pointops.backend import default_device
from pointops.self_test import self_test

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")


@pytest.fixture
def card(monkeypatch, tmp_path):
    """`faults` are what the next self-tests report, and `error` is what ails the context."""
    card = SimpleNamespace(name="A", major=9, minor=0, runs=0, faults=[], error=None)
    card.module, card.driver, card.cache = (tmp_path / name for name in ("so", "driver", "cache"))
    card.module.write_text("build 1"), card.driver.write_text("driver 1")
    kernels_for = backend.kernels_for

    def synchronize(device):
        if card.error:
            raise RuntimeError(f"{card.error}\nand advice on debugging")

    def scripted(device):
        card.runs += 1
        yield "backproject", None
        for fault in card.faults:
            card.error = fault if "illegal" in fault else None
            yield "knn", fault

    monkeypatch.setenv("XDG_CACHE_HOME", str(card.cache))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    monkeypatch.setattr(backend, "why_not_cuda", lambda: None)
    module = SimpleNamespace(__file__=card.module)
    monkeypatch.setattr(backend, "kernels_for", lambda at: module if at == GPU else kernels_for(at))
    monkeypatch.setattr(verdict, "_DRIVER", card.driver)
    monkeypatch.setattr(verdict, "self_test", scripted)
    restart()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "using the CPU")
        yield card
    restart()


def restart():
    """Forgets what a new process would not know."""
    verdict._verdict.cache_clear()


def assert_declined(cause):
    with pytest.warns(UserWarning, match=f"using the CPU.*{cause}"):
        assert default_device() == CPU


def test_a_sound_card_is_tested_once(card):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: default_device(), range(4))) == [GPU] * 4
    restart()
    assert default_device() == GPU and card.runs == 1


@pytest.mark.parametrize("what", ["module", "driver", "name", "minor", "torch"])
def test_another_build_or_card_is_tested_anew(card, monkeypatch, what):
    default_device()
    if what in ("module", "driver"):
        getattr(card, what).write_text("2")
    elif what == "torch":
        monkeypatch.setattr(torch, "__version__", "99.0")
    else:
        setattr(card, what, 2)
    restart()
    assert default_device() == GPU and card.runs == 2


@pytest.mark.parametrize("fault", ["relative error 2.0e-01", "CUDA error: an illegal access"])
def test_a_faulty_card_is_declined_until_its_verdict_is_deleted(card, fault):
    card.faults = [fault, "a consequence"]
    assert_declined(f"knn: {fault}")
    card.faults, card.error = [], None
    restart()
    (path,) = card.cache.rglob("*.*")
    assert_declined(f"knn: {fault}.*delete {path}")
    path.unlink(), restart()
    assert default_device() == GPU and card.runs == 2


def test_a_lack_of_memory_is_no_verdict(card):
    card.faults = ["CUDA out of memory"]
    assert_declined("could not finish.*out of memory")
    card.faults = []
    assert default_device() == GPU


def test_the_callers_own_crash_is_no_verdict(card):
    card.error = "CUDA error: device-side assert triggered"
    assert_declined("could not finish.*device-side assert")
    assert card.runs == 0 and not card.cache.exists()


def test_an_unwritable_cache_costs_one_test_a_process(card):
    card.cache.write_text("a file where the folder should be")
    assert default_device() == default_device() == GPU and card.runs == 1


@pytest.mark.parametrize("damage", [b"", b"\xff", b"{}", b"[]", b"null"])
def test_a_damaged_verdict_is_replaced(card, damage):
    default_device()
    (path,) = card.cache.rglob("*.*")
    path.write_bytes(damage), restart()
    assert default_device() == GPU and card.runs == 2 and path.read_bytes() != damage


@contextlib.contextmanager
def unusual_settings():
    torch.set_default_dtype(torch.float64)
    torch.use_deterministic_algorithms(True)
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    try:
        with (
            torch.inference_mode(),
            torch.autocast("cpu", torch.bfloat16),
            pointops.use_reference(),
            torch.device("meta"),
        ):
            yield
    finally:
        torch.set_default_dtype(torch.float32)
        torch.use_deterministic_algorithms(False)
        torch.backends.cuda.matmul.fp32_precision = "none"


def settings():
    return [
        torch.get_default_dtype(),
        torch.get_default_device(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cuda.matmul.fp32_precision == "tf32",
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        backend.using_reference(),
    ]


def test_the_callers_settings_neither_reach_the_test_nor_change(card, monkeypatch):
    def on_the_cpu(device):
        during.extend(settings())
        return self_test(CPU)

    monkeypatch.setattr(verdict, "self_test", on_the_cpu)
    usual, during, generator = settings(), [], torch.get_rng_state()
    with unusual_settings():
        before = settings()
        assert default_device() == GPU
        assert settings() == before
    assert during == usual and torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("op", ["knn", "rgbd_to_cloud", "neighbor_max_backward", "shared_mlp"])
def test_a_wrong_kernel_is_found(card, monkeypatch, op):
    module = backend.kernels_for(CPU)
    kernel = getattr(module, op)

    def wrong(context, *arguments):
        kernel(context, *arguments)
        output = arguments[-1].view(-1)
        output[:300] = output[:300].roll(1)

    monkeypatch.setattr(module, op, wrong)
    monkeypatch.setattr(verdict, "self_test", lambda device: self_test(CPU))
    assert_declined("relative error")


@pytest.mark.gpu
def test_the_real_card_passes_whatever_the_callers_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    restart()
    with unusual_settings():
        assert default_device().type == "cuda"
    assert len(list(tmp_path.rglob("*.json"))) == 1
