"""Scores a model on some frames, as a table, JSON and a contact sheet."""

from pathlib import Path
from typing import Any

import numpy as np
import rich
from rich.progress import track
from rich.table import Table
from rich.text import Text

from pointops import InputError
from pointops.models.data.example import Example, Source, spread_over
from pointops.models.display import pictures
from pointops.models.evaluation import metrics
from pointops.models.evaluation.folder import report_writer
from pointops.models.evaluation.scoring import BASELINES, Scores, overall, protocol_of, score
from pointops.models.evaluation.stress import DEPTH_FAULTS, THINNINGS
from pointops.models.networks.choice import choose_network
from pointops.models.pipeline.decomposition import decompose

_SHOWN_FRAMES = 12  # the JSON has them all
_LABELS = ("image", "albedo", "true albedo", "shading", "true shading")


def evaluate(
    dataset: str,
    sources: list[Source],
    model: str,
    device: str | None,
    out: Path,
    stress: bool = False,
) -> dict[str, Any]:
    with report_writer(out) as write:
        report, sheet = _report(dataset, sources, model, device, stress)
        write(report, sheet)
    return report


def _report(
    dataset: str, sources: list[Source], model: str, device: str | None, stress: bool
) -> tuple[dict[str, Any], np.ndarray]:
    """Prints the table, and returns the scores and the contact sheet."""
    protocol = protocol_of(dataset)
    shown = spread_over(sources, _SHOWN_FRAMES)
    network = choose_network(model, device)
    changes = DEPTH_FAULTS | THINNINGS if network.needs_depth else THINNINGS
    stresses = {f"{model}, {name}": change for name, change in changes.items() if stress}
    scores: dict[str, dict[str, Scores]] = {name: {} for name in (model, *stresses, *BASELINES)}
    panels: list[tuple[str, np.ndarray]] = []
    light_errors: dict[str, float] = {}

    def predict(example: Example) -> list[Any]:
        frame = example.image, example.depth, example.intrinsics
        result = decompose(*frame, color_space="linear", mask=example.mask, model=network)
        layers = result.albedo, result.shading, result.light
        return [None if layer is None else layer.cpu().numpy() for layer in layers]

    for source in track(sources, "Scoring", transient=True):
        try:
            example = source.read()
            albedo, shading, light = predict(example)
            scores[model][source.name] = score(protocol, example, (albedo, shading))
            for name, change in stresses.items():
                worse = change(example)
                first, second, _ = predict(worse)
                scores[name][source.name] = score(protocol, worse, (first, second))
        except InputError as error:
            raise InputError(f"sample {source.name}: {error}") from None
        if example.light is not None and light is not None:
            light_errors[source.name] = metrics.mean_angle(example.light, light, example.mask)
        for name, baseline in BASELINES.items():
            scores[name][source.name] = score(protocol, example, baseline(example.image))
        if source in shown:
            assert example.shading is not None  # score has checked
            layers = (example.image, albedo, example.albedo, shading, example.shading)
            shots = (pictures.of_linear(np.where(example.mask[..., None], x, 0)) for x in layers)
            panels += zip((source.name, *_LABELS[1:]), shots, strict=True)

    methods = {
        name: {"overall": overall(protocol, list(frames.values())), "frames": frames}
        for name, frames in scores.items()
    }
    report: dict[str, Any] = {"dataset": dataset, "unit": "x100", "methods": methods}
    report["light_error_degrees"] = light_errors
    rich.print(_table(methods, {source.name: scores[model][source.name] for source in shown}))
    if angles := list(light_errors.values()):
        print(f"Light direction: {np.mean(angles):.1f} degrees off, median {np.median(angles):.1f}")
    return report, pictures.labelled_grid(panels, len(_LABELS), side=280)


def _table(methods: dict[str, Any], frames: dict[str, Scores]) -> Table:
    table = Table("x100, albedo / shading", "MSE", "LMSE", "DSSIM")

    def add(name: str, scores: Scores) -> None:
        values = list(scores.values())
        table.add_row(
            Text(name),
            *(f"{a:.2f} / {s:.2f}" for a, s in zip(values[::2], values[1::2], strict=True)),
        )

    for name, scores in frames.items():
        add(name, scores)
    for name, method in methods.items():
        table.add_section()
        for kind, scores in method["overall"].items():
            add(f"{name}, {kind} mean", scores)
    return table
