from collections.abc import Sequence
from functools import partial

from torch import Tensor

from pointops.ops.images import allocate_image, as_frames, as_steps, per_frame, run_filter
from pointops.ops.registry import Op
from pointops.reference import smooth_planes as reference


def smooth_planes(image: Tensor, tolerance: Tensor | float, steps: Sequence[int]) -> Tensor:
    """Smooths a (..., H, W) image, leaving slopes and edges as they are.

    For each step, each pixel moves toward the line through the pixels that far above and below, and
    then left and right, unless their second difference exceeds `tolerance` (one, or one per frame).
    NaN pixels stay NaN and affect no other. Planes in a scene are slopes in inverse depth.
    """
    frames = as_frames(image, 2, "image")
    return _op(frames, per_frame(tolerance, frames, "tolerance"), as_steps(steps)).reshape(
        image.shape
    )


_op = Op(
    "smooth_planes(Tensor image, Tensor tolerance, int[] steps) -> Tensor",
    partial(run_filter, "smooth_planes"),
    allocate_image,
    reference.smooth_planes,
)
