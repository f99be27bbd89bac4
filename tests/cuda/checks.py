"""What the tests on a device assert."""

import contextlib

import torch

MODELS = ["surface-net", "point-net-local", "point-net", "tlpnet"]
POINT_MODELS = MODELS[:3]
ONE_LEVEL = 1 / 255


def largest_difference(found, expected):
    """Of tensors or arrays. It is NaN, and so never small, if either holds a NaN."""
    found, expected = (torch.as_tensor(x).cpu().double() for x in (found, expected))
    assert found.shape == expected.shape
    return float((found - expected).abs().max())


def assert_same_result(found, expected):
    for layer in ("albedo", "shading", "normals", "light", "valid", "view"):
        ours, theirs = getattr(found, layer), getattr(expected, layer)
        assert (ours is None) == (theirs is None), layer
        assert ours is None or largest_difference(ours, theirs) < ONE_LEVEL, layer


@contextlib.contextmanager
def waits_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
