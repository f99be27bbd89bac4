"""Losses on clouds and images. Each is a mean over a batch's points, pairs or samples."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

import pointops

_RATIO_FLOOR = 0.02  # raw colour ratios explode in darker pixels
_SHADOW_FLOOR = 0.01
_ALBEDO_FLOOR = 0.015
_GLARE = 4  # brighter values are highlights, and would outweigh everything else
_IMAGE_GLARE = 2.5  # the same, for squared errors
_OCTAVES = 5
_EDGE_WIDTH = 2  # pixels


def light_loss(predicted: Tensor, label: Tensor) -> Tensor:
    """Points with a zero label have none, and add nothing."""
    return (predicted - label).square().where(label.any(1, keepdim=True), 0).mean()


def nearest_pairs(points: Tensor, offsets: Tensor) -> Tensor:
    """Each point with its nearest other, or with itself if it is alone."""
    pairs = pointops.knn(points.detach(), 2, offsets=offsets).indices
    return pairs.where(pairs >= 0, pairs[:, :1])


def gradient_loss(predicted: Tensor, label: Tensor, pairs: Tensor) -> Tensor:
    return _mean(_across(predicted - label, pairs).square())


def color_ratio_loss(predicted: Tensor, label: Tensor, pairs: Tensor) -> Tensor:
    """The summed absolute errors of log (R1 G2) / (R2 G1) and its two siblings."""
    log_error = predicted.clamp(min=_RATIO_FLOOR).log() - label.clamp(min=_RATIO_FLOOR).log()
    steps = _across(log_error, pairs)
    return _mean((steps - steps.roll(1, 1)).abs().sum(1))


def _across(values: Tensor, pairs: Tensor) -> Tensor:
    """index_select, unlike indexing, sums its gradient in a fixed order on the CPU."""
    return torch.index_select(values, 0, pairs[:, 0]) - torch.index_select(values, 0, pairs[:, 1])


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(values.numel(), 1)


def scaled_error(predicted: Tensor, label: Tensor) -> Tensor:
    """The relative RMS error of (clouds, N, 3) values, after fitting a scale to each cloud."""
    predicted, label = (x.clamp(max=_GLARE).flatten(1) for x in (predicted, label))
    return ((1 - F.cosine_similarity(predicted, label).square()).clamp(min=0) + 1e-4).sqrt().mean()


def log_error(predicted: Tensor, label: Tensor) -> Tensor:
    return ((predicted + _SHADOW_FLOOR) / (label + _SHADOW_FLOOR)).log()


def spread(errors: Tensor) -> Tensor:
    """Of (clouds, N, 3) errors about each cloud's mean, which is itself held loosely at zero."""
    mean = errors.mean((1, 2), keepdim=True)
    return (errors - mean).abs().mean() + 0.2 * mean.square().mean()


def roughness(errors: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
    """How much errors differ between nearby points: print left in shading, or shadow in albedo."""
    near = pointops.knn(points, 16, offsets=offsets).indices
    near = near.where(near >= 0, near[:, :1])
    return _mean(_across(errors, torch.cat([near[:, [0, 1]], near[:, [0, 15]]])).abs())


def angle_loss(predicted: Tensor, label: Tensor) -> Tensor:
    """The chord between unit vectors. Points with a zero label add nothing."""
    return ((predicted - label).square().sum(1) + 1e-4).sqrt().where(label.any(1), 0).mean()


class AlbedoErrors(NamedTuple):
    albedo: Tensor
    shading: Tensor
    log: Tensor  # of each value


def albedo_errors(albedo: Tensor, label: Tensor, color: Tensor, weight: Tensor) -> AlbedoErrors:
    """Of (B, 3, H, W) albedo and of the grey shading that it implies, but for each one's scale."""
    errors = ((albedo + _ALBEDO_FLOOR) / (label + _ALBEDO_FLOOR)).log()
    root, grey = weight.sqrt(), color.sum(1, True) * weight.floor()
    shading, true_shading = (grey / (x.sum(1, True) + _ALBEDO_FLOOR) for x in (albedo, label))
    level = weight.sum((1, 2, 3), True) / (true_shading.sum((1, 2, 3), True) + 1e-6)
    return AlbedoErrors(
        scaled_error(albedo * root, label * root) + weighted_spread(errors, weight),
        scaled_error(shading * level, true_shading * level),
        errors,
    )


def lost_contrast(errors: Tensor, label: Tensor, mask: Tensor) -> Tensor:
    """The squared share of the label's edges that is missing, given (B, 3, H, W) log errors.

    Every other loss rewards a network that is in doubt for washing the albedo out.
    """
    error, grey = errors.mean(1), (label + _ALBEDO_FLOOR).log().mean(1)
    lost, total = error.new_zeros(()), error.new_ones(())
    for dim in (1, 2):
        (near_error, far_error), (near, far), (near_mask, far_mask) = (
            _apart(x, dim) for x in (error, grey, mask[:, 0])
        )
        edges = (far - near) * near_mask * far_mask
        lost, total = lost - ((far_error - near_error) * edges).sum(), total + edges.square().sum()
    return (lost / total).square()


def _apart(planes: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    length = max(planes.shape[dim] - _EDGE_WIDTH, 0)
    return planes.narrow(dim, 0, length), planes.narrow(dim, planes.shape[dim] - length, length)


def weighted_spread(errors: Tensor, weight: Tensor) -> Tensor:
    """`spread` for (B, 3, H, W) errors with a weight for each pixel."""
    weight = weight / (3 * weight.sum((1, 2, 3), True)).clamp(min=1)
    mean = (errors * weight).sum((1, 2, 3), True)
    return ((errors - mean).abs() * weight).sum() / len(errors) + 0.2 * mean.square().mean()


def mse_cosine(predicted: Tensor, label: Tensor, mask: Tensor) -> Tensor:
    """TLPNet's loss, MSE + (1 - cosine similarity) / 2, on each (3, H, W) image's mask."""
    predicted, label = (x.clamp(max=_IMAGE_GLARE) * mask for x in (predicted, label))
    first, both, second = (
        (a * b).sum((1, 2, 3)) for a, b in ((predicted,) * 2, (predicted, label), (label,) * 2)
    )
    mse = (first - 2 * both + second) / (3 * mask.sum((1, 2, 3))).clamp(min=1)
    return (mse + (1 - both * (first * second + 1e-12).rsqrt()) / 2).mean()


def image_roughness(errors: Tensor, mask: Tensor) -> Tensor:
    """`roughness` for (B, 3, H, W) errors, between pixels from 1 to 16 apart."""
    means = []
    for _ in range(_OCTAVES):
        for dim in (2, 3):
            both = mask.narrow(dim, 1, mask.shape[dim] - 1) * mask.narrow(
                dim, 0, mask.shape[dim] - 1
            )
            means.append((errors.diff(dim=dim).abs() * both).sum() / (3 * both.sum()).clamp(min=1))
        errors, mask = errors[..., ::2, ::2], mask[..., ::2, ::2]
    return torch.stack(means).mean()
