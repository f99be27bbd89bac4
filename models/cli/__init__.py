"""The `pointops` command."""

import sys

import cv2
import typer

from pointops.models.cli.decompose import decompose
from pointops.models.cli.evaluate import evaluate
from pointops.models.cli.info import info
from pointops.models.cli.train import train

app = typer.Typer(
    help="Point-cloud kernels and intrinsic image decomposition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (decompose, train, evaluate, info):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        app(arguments, prog_name="pointops")
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except (ValueError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
