from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pointops import InputError
from pointops.models.cli.extras import needs_extra


def train(
    settings: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Overrides of the recipe.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(help="A TOML file, or a shipped recipe such as renders (the default) or surface."),
    ] = None,
    out: Annotated[Path, Option(help="The run's folder.")] = Path("runs/training"),
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Train a model. Use torchrun for several processes."""
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    with needs_extra("train"):
        from pointops.models.training import train_run

    train_run(out, recipe, settings or [], resume=resume, overwrite=overwrite)
