from collections.abc import Sequence
from functools import partial

from torch import Tensor

from pointops.arguments import require_same_device
from pointops.ops.images import allocate_image, as_frames, as_steps, per_frame, run_filter
from pointops.ops.registry import Op
from pointops.reference import guided_blur as reference


def guided_blur(
    image: Tensor, guide: Tensor, steps: Sequence[int], *, strength: Tensor | float = 1.0
) -> Tensor:
    """Blurs a (..., C, H, W) image where a (..., G, H, W) guide is even.

    For each step, each pixel is averaged with the pixels that far above and below, and then left
    and right. Its own weight is 1 and theirs is strength / (1 + d^2)^2, for a distance d between
    guide values. A pixel whose guide is NaN neither gives nor takes.
    """
    frames, guides = as_frames(image, 3, "image"), as_frames(guide, 3, "guide")
    require_same_device(image, guide, "guide")
    if guide.shape[:-3] != image.shape[:-3] or guide.shape[-2:] != image.shape[-2:]:
        raise ValueError(f"guide {tuple(guide.shape)} does not match image {tuple(image.shape)}")
    strengths = per_frame(strength, frames, "strength")
    return _op(frames, guides, strengths, as_steps(steps)).reshape(image.shape)


_op = Op(
    "guided_blur(Tensor image, Tensor guide, Tensor strength, int[] steps) -> Tensor",
    partial(run_filter, "guided_blur"),
    allocate_image,
    reference.guided_blur,
)
