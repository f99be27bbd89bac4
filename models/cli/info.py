import torch

from pointops import __version__, backend
from pointops.models.checkpoint import SHIPPED


def info() -> None:
    """Show which back ends were built and which is in use."""
    print(f"pointops {__version__}, torch {torch.__version__}")
    print(f"CPU kernels built: {', '.join(backend.built_cpu_targets()) or 'none'}")
    print(f"In use: CPU, {backend.cpu_target()}, {torch.get_num_threads()} threads")
    print(f"Models: {', '.join(map(str, SHIPPED))}")
