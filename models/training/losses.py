"""PoInt-Net's losses. Each is a mean over the batch's points, or over its adjacent pairs."""

import torch
from torch import Tensor

import pointops

_RATIO_FLOOR = 0.02  # raw colour ratios explode in darker pixels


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
