from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from pointops.models.cli.extras import needs_extra
from pointops.models.cli.options import ColorSpace, DeviceOption, ModelOption

_RENDERS = 100


class Dataset(StrEnum):
    mit = "mit"
    sintel = "sintel"
    shapenet = "shapenet"
    folder = "folder"
    renders = "renders"


def evaluate(
    dataset: Annotated[Dataset, Option()],
    data: Annotated[Path | None, Option(help="The data set's folder.")] = None,
    model: ModelOption = "default",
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
        from pointops.models.data import catalog
        from pointops.models.evaluation import report

    if dataset is Dataset.renders:
        from pointops.models.data import renders  # Open3D takes seconds to import

        sources = renders.sources(_RENDERS, "validation" if validation else "test", assets)
    else:
        sources = catalog.sources_on_disk(
            dataset, data, "validation" if validation else "test", frame_list, color_space
        )
    report.evaluate(dataset, sources, model, device, out, stress)
    print(f"wrote scores.json and contact_sheet.png in {out}")
