"""Each data set's protocol, applied to a model and to the trivial baselines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from pointops import InputError, encode_srgb
from pointops.models.data.example import Example
from pointops.models.evaluation import metrics

LAYERS = ("albedo", "shading")
Layers = tuple[np.ndarray, np.ndarray]  # albedo and shading
Scores = dict[str, float]  # such as "MSE albedo", times 100
BASELINES: dict[str, Callable[[np.ndarray], Layers]] = {
    "albedo = image, shading = 1": lambda image: (image, np.ones_like(image)),
    "albedo = 1, shading = image": lambda image: (np.ones_like(image), image),
}


class Protocol(NamedTuple):
    metrics: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], float]]
    means: tuple[str, ...]  # the first is the headline
    on_srgb: bool = False  # compare values as the data set stores them


_GROSSE = Protocol(
    {"MSE": metrics.mse, "LMSE": metrics.grosse_lmse, "DSSIM": metrics.dssim}, ("arithmetic",)
)
_SINTEL = Protocol(
    {"MSE": metrics.sintel_mse, "LMSE": metrics.sintel_lmse, "DSSIM": metrics.dssim},
    ("arithmetic",),
    on_srgb=True,
)
PROTOCOLS = {"mit": _GROSSE._replace(means=("geometric", "arithmetic")), "sintel": _SINTEL}


def protocol_of(dataset: str) -> Protocol:
    return PROTOCOLS.get(dataset, _GROSSE)


def score(protocol: Protocol, example: Example, predicted: Layers) -> Scores:
    if example.shading is None:
        raise InputError("it has no true shading")
    pairs = []
    for truth, prediction in zip((example.albedo, example.shading), predicted, strict=True):
        truth, prediction = (
            np.where(example.mask[..., None], x, 0).astype(np.float64) for x in (truth, prediction)
        )
        if protocol.on_srgb:
            prediction = metrics.scaled_to(truth, prediction, example.mask)
            truth, prediction = (encode_srgb(torch.tensor(x)).numpy() for x in (truth, prediction))
        pairs.append((truth, prediction))
    return {
        f"{name} {layer}": 100 * metric(*pair, example.mask)
        for name, metric in protocol.metrics.items()
        for layer, pair in zip(LAYERS, pairs, strict=True)
    }


def overall(protocol: Protocol, frames: list[Scores]) -> dict[str, Scores]:
    values = np.array([list(scores.values()) for scores in frames])
    means = {"arithmetic": values.mean(0), "geometric": np.exp(np.log(values.clip(1e-300)).mean(0))}
    return {
        kind: dict(zip(frames[0], means[kind].tolist(), strict=True)) for kind in protocol.means
    }
