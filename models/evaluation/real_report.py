"""Scores a model on sets of real scenes, beside trivial baselines."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rich
from rich.progress import track
from rich.table import Table
from rich.text import Text

from pointops.models.display import pictures
from pointops.models.evaluation.folder import report_writer
from pointops.models.evaluation.real_sets import Case, find_sets, images_of
from pointops.models.networks.choice import choose_network, model_for
from pointops.models.pipeline.decomposition import Decomposition, decompose

BASELINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "square root": np.sqrt,  # a tone curve
    "uniform grey": np.ones_like,
}
_SHOWN_CASES, _SHOWN_FRAMES = 6, 2  # of each set, and of each case


def evaluate(root: Path, model: str, photo_model: str, device: str | None, out: Path) -> dict:
    """Photos without depth go to `photo_model`, unless `model` itself needs none."""
    sets, network = find_sets(root), choose_network(model, device)
    for_photos = (
        choose_network(model_for(photo_model, False), device) if network.needs_depth else network
    )
    report: dict[str, Any] = {"dataset": "real", "model": model, "measures": {}}
    report["photo_model"] = model_for(photo_model, False) if network.needs_depth else model
    panels = []
    with report_writer(out) as write:
        for real_set in sets:
            scores: dict[str, Any] = defaultdict(lambda: defaultdict(dict))
            stride = math.ceil(len(real_set.readers) / _SHOWN_CASES)
            for index, read in enumerate(track(real_set.readers, real_set.name, transient=True)):
                case = read()
                results = [
                    decompose(**x._asdict(), model=for_photos if x.depth is None else network).cpu()
                    for x in case.frames
                ]
                for method, albedos in _albedos(case, results).items():
                    for measure, value in case.score(albedos).items():
                        if value is not None:
                            scores[measure][method][case.name] = value
                if index % stride == 0:
                    panels += _panels(case, results)
            for measure, methods in scores.items():
                report["measures"][f"{real_set.name}: {measure}"] = {
                    method: {"overall": float(real_set.average([*cases.values()])), "cases": cases}
                    for method, cases in methods.items()
                }
        write(report, pictures.labelled_grid(panels, 4, side=320))
    table = Table("The image itself scores 1", "model", *BASELINES)
    for measure, methods in report["measures"].items():
        table.add_row(Text(measure), *(f"{one['overall']:.2f}" for one in methods.values()))
    rich.print(table)
    print(f"The model is {model}. Photos without depth went to {report['photo_model']}.")
    return report


def _albedos(case: Case, results: list[Decomposition]) -> dict[str, list[np.ndarray]]:
    images = images_of(case.frames)
    trivial = {name: [*map(guess, images)] for name, guess in BASELINES.items()}
    return {"model": [result.albedo.numpy() for result in results]} | trivial


def _panels(case: Case, results: list[Decomposition]) -> list[tuple[str, np.ndarray]]:
    panels = []
    for frame, result in zip(case.frames[:_SHOWN_FRAMES], results, strict=False):
        shown, last = pictures.of_decomposition(result), ("", np.full_like(frame.rgb, 255))
        if case.truth is not None:
            last = "true albedo", pictures.of_linear(case.truth)
        elif "normals" in shown:
            last = "normals", shown["normals"]
        panels += [(case.name, frame.rgb), *((x, shown[x]) for x in ("albedo", "shading")), last]
    return panels
