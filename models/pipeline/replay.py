"""Frames of one kind, replayed on a GPU as a single CUDA graph."""

import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from pointops import backend
from pointops.models.base.chunks import LARGE_CHUNK
from pointops.models.networks.base import Network
from pointops.models.pipeline.images import Image
from pointops.models.pipeline.result import Decomposition

_PLAIN_CALLS = 2  # in a row, before a graph is worth making; they also load every kernel
_one_capture = threading.Lock()


class Replay:
    """Holds the graph of the latest kind of frame, with its inputs, weights and results."""

    def __init__(self, only_alone: bool = False) -> None:
        """A capture makes another thread's `synchronize` fail, so it can wait until none runs."""
        self._only_alone = only_alone
        self._kind: Hashable = None
        self._calls = 0
        self._graph: _Graph | None = None

    def __call__(
        self, split: Callable[[Image], Decomposition], image: Image, network: Network
    ) -> Decomposition | None:
        """The result, until the next call; or None, if the caller is to run `split` itself."""
        if not _can_replay(image, network):
            self._kind = self._graph = None  # the caller may now replace buffers that it reads
            return None
        with torch.cuda.device(network.device):
            if (kind := _kind_of(image, network)) != self._kind:
                self._kind, self._calls, self._graph = kind, 0, None
            if self._calls < _PLAIN_CALLS:
                self._calls += 1
            elif self._calls == _PLAIN_CALLS and (_is_alone() or not self._only_alone):
                self._calls += 1
                try:
                    self._graph = _Graph(split, image, network)
                except RuntimeError as error:
                    warnings.warn(f"running without a CUDA graph: {error}", stacklevel=3)
            return self._graph.replayed(image) if self._graph else None


class _Graph:
    def __init__(
        self, split: Callable[[Image], Decomposition], image: Image, network: Network
    ) -> None:
        self._inputs: list[Any] = [
            torch.empty(x.shape, dtype=x.dtype, device=network.device)
            if isinstance(x, Tensor)
            else x
            for x in image
        ]
        self._take(image)
        # The graph reads these addresses, whatever becomes of the module.
        self._weights = [x.data for x in (*network.parameters(), *network.buffers())]
        self._graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()  # torch's own for captures is shared among threads
        with (
            _one_capture,
            torch.cuda.stream(torch.cuda.current_stream()),  # a failed capture would not restore it
            torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"),
        ):
            self._result = split(type(image)(*self._inputs))

    def replayed(self, image: Image) -> Decomposition:
        self._take(image)
        self._graph.replay()
        return self._result

    def _take(self, image: Image) -> None:
        for own, given in zip(self._inputs, image, strict=True):
            if isinstance(given, Tensor):  # only the camera can be on the host
                own.copy_(given.clone() if given.is_cpu else given, non_blocking=True)


def _can_replay(image: Image, network: Network) -> bool:
    """A caller's own capture or autocast comes first."""
    return (
        image.rgb.is_cuda
        and network.is_frozen
        and image.rgb.shape[:2].numel() <= LARGE_CHUNK
        and not (backend.using_reference() or torch.is_autocast_enabled("cuda"))
        and not torch.cuda.is_current_stream_capturing()
        and network.never_waits(has_mask=image.mask is not None)
    )


def _is_alone() -> bool:
    return all(x.daemon or x is threading.current_thread() for x in threading.enumerate())


def _kind_of(image: Image, network: Network) -> Hashable:
    layout = tuple((x.shape, x.dtype) if isinstance(x, Tensor) else x for x in image)
    place = network.device, torch.cuda.current_stream().cuda_stream
    return (
        network,
        network.dtype,
        network.configuration,
        network.preparation,
        layout,
        place,
        torch.is_inference_mode_enabled(),
    )
