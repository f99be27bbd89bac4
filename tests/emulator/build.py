"""Builds the CUDA source, launch code included, against the twins in this folder."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path

NAME = "_pointops_emulated"
SANITIZERS = ["-fsanitize=address,alignment,shift", "-fno-sanitize-recover=all"]
SANITIZERS += ["-fno-sanitize-address-use-after-scope"]  # the Makefile says why


def under_address_sanitizer():
    return hasattr(ctypes.CDLL(None), "__asan_init")


def describe(sanitize):
    """The module's recipe and its build folder, relative to the checkout."""
    import setup

    flags = [*SANITIZERS, "-g1"] if sanitize else []
    recipe = setup.Kernels(
        NAME,
        [*setup.sources("csrc/cuda/*.cu"), "tests/emulator/block.cpp"],
        extra_compile_args=["-O2", "-mavx2", "-mfma", "-mf16c", "-Itests/emulator", *flags],
        extra_link_args=flags,
    )
    return recipe, Path("build/emulated-asan" if sanitize else "build/emulated")


def build(sanitize):
    import setup

    recipe, folder = describe(sanitize)
    setup.build({str(folder / f"{NAME}.so"): recipe}, folder)
    return folder / f"{NAME}.so"


@functools.cache
def module():
    """Built on first use, with AddressSanitizer if this process has that loaded."""
    path = os.environ.get("POINTOPS_EMULATED_MODULE") or build(under_address_sanitizer())
    spec = importlib.util.spec_from_file_location(NAME, Path(path).resolve())
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def launches():
    """How many grids it has run."""
    import torch

    count = torch.zeros(1, dtype=torch.int64, device="cpu")
    module().count_launches(module().Context(0, 0, 0, None), count)
    return int(count)


if __name__ == "__main__":
    build(sanitize=True)
