"""What the image filters share. They work in float32 and pass no gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pointops.arguments import as_real, as_values
from pointops.backend import launch


def as_frames(image: Tensor, frame_dims: int, name: str) -> Tensor:
    """Flattens all but the last `frame_dims` dimensions into one."""
    image = as_real(image, name).detach().float()
    if image.dim() < frame_dims:
        layout = "(..., C, H, W)" if frame_dims == 3 else "(..., H, W)"
        raise ValueError(f"{name} must be {layout}, got {tuple(image.shape)}")
    return image.reshape(image.shape[:-frame_dims].numel(), *image.shape[-frame_dims:])


def per_frame(value: Tensor | float, frames: Tensor, name: str) -> Tensor:
    if not isinstance(value, Tensor):
        return frames.new_full(frames.shape[:1], value)
    if value.numel() not in (1, frames.shape[0]):
        raise ValueError(f"{name} must be one number or one per frame, got {tuple(value.shape)}")
    return as_values(value, torch.float32, frames.device).detach().flatten().expand(frames.shape[0])


def as_steps(steps: Sequence[int]) -> list[int]:
    if len(steps) == 0 or min(steps) < 1:
        raise ValueError(f"steps must be one or more positive integers, got {steps}")
    return list(steps)


def allocate_image(image: Tensor, *_: object) -> Tensor:
    return image.new_empty(image.shape)


def run_filter(kernel: str, image: Tensor, *settings: object) -> Tensor:
    result = allocate_image(image)
    if result.numel():
        launch(kernel, image, *settings, result)
    return result
