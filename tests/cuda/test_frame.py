"""The whole frame through the CUDA kernels."""

import contextlib

import pytest
import torch
import torch._dynamo  # before the patches below, which it would otherwise take for torch's own

from bench.gpu import sample_frame
from pointops.models import PoIntNet, decompose, load
from tests.examples import CAMERA


@pytest.mark.parametrize("name", ["point-net", "point-net-local", "surface-net"])
def test_decompose_stays_within_one_level_of_float64(cuda, name):
    frame = sample_frame().resized(*cuda.size((240, 320), (20, 27)))[1:]
    found = cuda(decompose, *frame, model=name, device=cuda.device)
    expected = cuda(decompose, *frame, model=load(name).double().to(cuda.device))
    for layer in ("albedo", "shading", "light"):
        error = (getattr(found, layer) - getattr(expected, layer)).abs().max()
        assert error < 1 / 255


def test_point_nets_pipeline_never_reads_a_value_on_the_host(monkeypatch):
    """Meta tensors have no values, so anything that would wait for a GPU fails on them."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device=None: False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    with torch.device("meta"):
        rgb, depth = (
            torch.empty((48, 64, 3), dtype=torch.uint8),
            torch.empty((48, 64), dtype=torch.uint16),
        )
        mask, model = torch.empty((48, 64), dtype=torch.bool), PoIntNet().frozen()
    assert decompose(rgb, depth, CAMERA, mask=mask, model=model).albedo.shape == (48, 64, 3)
