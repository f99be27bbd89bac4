"""CUDA graphs, as lists of the kernel calls that were made, with the tensors that they were given.

Unlike a card, it also runs the calls while it captures them.
"""

import contextlib

import torch

from tests.stand_in import card

_capturing = []


class Graph:
    def __init__(self):
        self.steps = []

    def replay(self):
        card.note_launch("graph")
        with card.unrecorded():
            for step in self.steps:
                step()


def note_step(step):
    for graph in _capturing:
        graph.steps.append(step)


def is_capturing():
    return bool(_capturing)


@contextlib.contextmanager
def capture(graph, stream=None, capture_error_mode="global"):
    with card.waits_refused():
        _capturing.append(graph)
        try:
            yield
        finally:
            _capturing.pop()


def install():
    torch.cuda.stream = contextlib.nullcontext
    torch.cuda.CUDAGraph, torch.cuda.graph = Graph, capture
    torch.cuda.Stream, torch.cuda.is_current_stream_capturing = type("Stream", (), {}), is_capturing
