"""Options that several commands take."""

from enum import StrEnum
from typing import Annotated

from typer import Option

ModelOption = Annotated[str, Option(help="A shipped model's name, or a checkpoint.")]
DeviceOption = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. By default a GPU, if one is usable.")
]


class ColorSpace(StrEnum):
    srgb = "srgb"
    linear = "linear"
