"""What the tests on a device assert."""

import contextlib

import torch

ONE_LEVEL = 1 / 255


@contextlib.contextmanager
def waits_forbidden():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
