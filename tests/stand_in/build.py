"""Builds runtime.cpp against the torch in use."""

import functools
import importlib.util
import sysconfig
from pathlib import Path

import torch

NAME = "_stand_in_runtime"


def build():
    import setup

    root, folder = Path(torch.__file__).parent, Path("build/stand-in", torch.__version__)
    headers = [f"-isystem{path}" for path in (root / "include", sysconfig.get_path("include"))]
    libraries = [
        f"-L{root / 'lib'}",
        "-Wl,--no-as-needed",
        "-lc10",
        "-ltorch_cpu",
        "-ltorch_python",
    ]
    recipe = setup.Kernels(
        NAME,
        ["tests/stand_in/runtime.cpp"],
        extra_compile_args=["-std=c++20", "-O0", *headers],
        extra_link_args=[*libraries, f"-Wl,-rpath,{root / 'lib'}"],
    )
    setup.build({str(folder / f"{NAME}.so"): recipe}, folder)
    return folder / f"{NAME}.so"


@functools.cache
def runtime():
    spec = importlib.util.spec_from_file_location(NAME, build().resolve())
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
