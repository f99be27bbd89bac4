"""One camera's frames, one after another."""

from typing import Any

import torch

from pointops.models.base.buffers import Buffers
from pointops.models.base.devices import Device
from pointops.models.networks.choice import ModelChoice, choose_network
from pointops.models.pipeline.images import Image, image_for, split_image
from pointops.models.pipeline.replay import Replay
from pointops.models.pipeline.result import Decomposition


class FrameStream:
    """`decompose` for a sequence. It serves one thread.

    It keeps its memory from frame to frame, so a call may overwrite the last one's result; clone
    what must last. Albedo keeps the first frame's scale, so that a surface's does not change with
    what else is in view. That factor is the tensor `albedo_scale`; zero it to start anew, as after
    a cut. A module's weights are taken as they are now.
    """

    def __init__(self, model: ModelChoice = "default", device: Device = None) -> None:
        network = choose_network(model, device)
        self._network = network if network.is_frozen else network.frozen()
        self._buffers, self._replay = Buffers(network.device, reuses_results=True), Replay()
        self._albedo_scale = torch.zeros(1, dtype=torch.float32, device=network.device)

    @property
    def albedo_scale(self) -> torch.Tensor:
        return self._albedo_scale

    def __call__(
        self,
        rgb: Any,
        depth: Any = None,
        intrinsics: Any = None,
        *,
        color_space: str | None = None,
        mask: Any = None,
    ) -> Decomposition:
        image = image_for(self._network, rgb, depth, intrinsics, color_space, mask)
        return self._replay(self._split, image, self._network) or self._split(image)

    def _split(self, image: Image) -> Decomposition:
        return split_image(image, self._network, self._buffers, self._albedo_scale, None)
