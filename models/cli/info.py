from typing import Annotated

import torch
from typer import Exit, Option

from pointops import __version__, backend
from pointops.models.networks.registry import SHIPPED
from pointops.self_test import self_test


def info(
    check: Annotated[
        bool,
        Option("--check", help="Test the GPU against the CPU, or the CPU against plain torch."),
    ] = False,
) -> None:
    """Show which back ends were built and which is in use."""
    built = [f"CPU {target}" for target in backend.built_cpu_targets()]
    built += ["CUDA"] if backend.cuda_is_built() else []
    print(f"pointops {__version__}, torch {torch.__version__}")
    print(f"Built:   {', '.join(built) or 'nothing'}")
    cpu = f"CPU, {backend.cpu_target()}, {torch.get_num_threads()} threads"
    if reason := backend.why_not_cuda():
        print(f"In use:  {cpu} ({reason})")
    else:
        print(f"In use:  CUDA, {torch.cuda.get_device_name()}; for CPU tensors: {cpu}")
    print(f"Models:  {', '.join(map(str, SHIPPED))}")
    if check:
        faults = []
        for name, fault in self_test(torch.device("cpu" if reason else "cuda")):
            print(f"  {name:20} {fault or 'ok'}")
            faults.append(fault)
        if any(faults):
            raise Exit(1)
