"""From a network's (N, 3) albedo and shading to layers whose product is on the input's scale."""

from collections.abc import Callable

from torch import Tensor

from pointops.models.base.chunks import Chunk, Stream
from pointops.models.base.devices import may_hold
from pointops.models.base.statistics import brightness
from pointops.models.inputs.exposure import Meter

_ALBEDO_LEVEL = 0.4  # no image tells albedo's own scale, so every result gets this mean
_ALBEDO_LIMIT = 10 * _ALBEDO_LEVEL  # what is brighter is a light or its reflection
_BLACK = 1e20  # the gain of a frame that says nothing of a scale


def finish(
    albedo: Tensor,
    shading: Tensor,
    stream: Stream,
    meter: Meter,
    sampled: Callable[[Tensor], Tensor],
    given_color: Callable[[slice], Tensor],
    on_backdrop: Tensor | None = None,
    albedo_scale: Tensor | None = None,
) -> None:
    """In place. `sampled` gives a layer at the meter's rows, and `given_color` a chunk's input.

    Highlights that the network saw clipped go to the shading. A backdrop gets an even shading.
    `albedo_scale` carries albedo's factor from frame to frame: it is used if positive, else set.
    """
    scale = _ALBEDO_LEVEL / brightness(sampled(albedo))
    if albedo_scale is not None:
        scale = albedo_scale.where(albedo_scale > 0, scale)
        albedo_scale.copy_(scale.where((meter.gain < _BLACK) & (scale < _BLACK), albedo_scale))
    albedo *= scale.to(albedo.device)
    product = (sampled(albedo) * sampled(shading.clamp_(min=0))).sum()
    shading *= (meter.total / product.clamp(min=1e-30)).to(shading.device)
    has_clipped = may_hold(meter.has_clipped)
    even_shading = None if on_backdrop is None else brightness(sampled(shading))
    for chunk in stream.chunks("Finishing", Chunk.MEDIUM):
        own_albedo, own_shading = albedo[chunk].to(stream.device), shading[chunk].to(stream.device)
        if has_clipped or on_backdrop is not None:
            color = given_color(chunk).to(stream.device)
            own_shading *= meter.clipped_by(color)
        if on_backdrop is not None and even_shading is not None:
            is_plain = on_backdrop[chunk, None].to(stream.device)
            own_albedo = (color.clamp(min=0) / even_shading).where(is_plain, own_albedo)
            own_shading = even_shading.where(is_plain, own_shading)
        if own_albedo.numel() and may_hold(own_albedo.amax() > _ALBEDO_LIMIT):
            own_shading *= (own_albedo / _ALBEDO_LIMIT).clamp_(min=1)
            own_albedo.clamp_(max=_ALBEDO_LIMIT)
        albedo[chunk], shading[chunk] = own_albedo, own_shading
