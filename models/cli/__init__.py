"""The `pointops` command."""

import gc
import sys

import typer

from pointops.models.cli.decompose import decompose
from pointops.models.cli.errors import message_of
from pointops.models.cli.evaluate import evaluate
from pointops.models.cli.info import info
from pointops.models.cli.normals import normals
from pointops.models.cli.relight import relight
from pointops.models.cli.render import render
from pointops.models.cli.train import train
from pointops.models.cli.view import view

app = typer.Typer(
    help="Point-cloud kernels and intrinsic image decomposition.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (decompose, relight, view, normals, render, train, evaluate, info):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        gc.freeze()  # each full collection would otherwise spend 0.1 s on torch's objects
    try:
        app(arguments, prog_name="pointops")
    except Exception as error:
        if (message := message_of(error)) is None:
            raise
        sys.exit(f"error: {message}")
