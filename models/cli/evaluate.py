from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from pointops import InputError
from pointops.models.cli.extras import needs_extra
from pointops.models.cli.options import ColorSpace, DeviceOption, ModelOption
from pointops.models.data import catalog

_REAL = "real"  # only for scoring, so it is no data set of the catalogue
Dataset = StrEnum("Dataset", {name: name for name in (*catalog.DATA_SETS, _REAL)})  # type: ignore[misc]


def evaluate(
    dataset: Annotated[Dataset, Option()],
    data: Annotated[Path | None, Option(help="The data set's folder.")] = None,
    model: ModelOption = "default",
    photo_model: Annotated[str, Option(help="For real scenes without depth.")] = "default",
    validation: Annotated[
        bool, Option("--validation", help="Score the validation frames, not the test frames.")
    ] = False,
    frame_list: Annotated[
        Path | None, Option(help="The training frames of Sintel's image split.")
    ] = None,
    color_space: Annotated[
        ColorSpace | None, Option(help="Of 16-bit pictures in a folder.")
    ] = None,
    assets: Annotated[Path | None, Option(help="Of the renders.")] = None,
    stress: Annotated[
        bool, Option("--stress", help="Also score with depth noise, holes and fewer points.")
    ] = False,
    device: DeviceOption = None,
    out: Annotated[Path, Option(help="Folder for the scores and the contact sheet.")] = Path(
        "runs/evaluation"
    ),
) -> None:
    """Score a model on a data set, beside the trivial baselines."""
    with needs_extra("train"):
        from pointops.models.evaluation import real_report, report

    if dataset != _REAL:
        sources = catalog.find_sources(
            dataset,
            "validation" if validation else "test",
            data,
            frame_list=frame_list,
            color_space=color_space,
            assets=assets,
        )
        report.evaluate(dataset, sources, model, device, out, stress)
    elif data is None or validation or stress:
        raise InputError("real scenes need --data, and take neither --validation nor --stress")
    else:
        real_report.evaluate(data, model, photo_model, device, out)
    print(f"wrote scores.json and contact_sheet.png in {out}")
