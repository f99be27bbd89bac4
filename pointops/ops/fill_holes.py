from functools import partial

from torch import Tensor

from pointops.arguments import require_same_device, require_tensor
from pointops.ops.images import allocate_image, as_frames, run_filter
from pointops.ops.registry import Op
from pointops.reference import fill_holes as reference


def fill_holes(image: Tensor, weight: Tensor) -> Tensor:
    """Fills a (..., C, H, W) image smoothly from the pixels that have (..., H, W) `weight`.

    A pixel of weight 1 (or True) is kept, one of weight 0 is replaced whatever it holds, and those
    between are blended. A frame with no weight at all becomes zeros.
    """
    frames = as_frames(image, 3, "image")
    require_tensor(weight, "weight")
    require_same_device(image, weight, "weight")
    expected = (*image.shape[:-3], *image.shape[-2:])
    if weight.shape != expected:
        raise ValueError(f"weight must be {expected} to match image, got {tuple(weight.shape)}")
    return _op(frames, as_frames(weight.float(), 2, "weight")).reshape(image.shape)


_op = Op(
    "fill_holes(Tensor image, Tensor weight) -> Tensor",
    partial(run_filter, "fill_holes"),
    allocate_image,
    reference.fill_holes,
)
