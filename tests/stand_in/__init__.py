"""A stand-in for a CUDA device, on which `pytest --stand-in` runs the `gpu` tests without a card.

Its tensors are torch's own CUDA tensors, but lie in host memory. So autograd, autocast and
everything else above the kernels take the paths that they take on a card.

    runtime.cpp  what torch's C++ asks of a device: memory, a current device, a stream
    card.py      what `torch.cuda` answers, and the counts of launches and waits
    graphs.py    capturing and replaying
    kernels.py   torch's CUDA kernels, served by its CPU ones; pointops', served by the emulator
    rules.py     what a card refuses, and when it makes the host wait
    rounding.py  where a card's arithmetic differs from the CPU's
"""

from tests.stand_in import card, graphs, kernels


def install():
    """Holds for the rest of the process. Call it before the first backward pass."""
    card.install()
    graphs.install()
    kernels.install()
