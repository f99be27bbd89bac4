"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pointops import InputError

ModelOption = Annotated[str, Option(help="A shipped model's name, or a checkpoint.")]
DeviceOption = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. By default a GPU, if one is usable.")
]


class ColorSpace(StrEnum):
    srgb = "srgb"
    linear = "linear"


ViewpointOption = Annotated[
    str | None,
    Option(metavar="X,Y,Z", help="Where a cloud was seen from. Estimated normals face it."),
]
UpOption = Annotated[
    str | None,
    Option(metavar="AXIS", help="Of a scan: z, -y or X,Y,Z. By default from its format or floors."),
]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the file in --out.")]
ColumnsOption = Annotated[int | None, Option(help="The float32 values a point in a .bin file.")]


def parse_triple(text: str | None, option: str) -> list[float] | None:
    if text is None:
        return None
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{option} takes three numbers, as in 1,-2,0.5; got {text!r}") from None
    return [x, y, z]


def parse_up(text: str | None) -> Any:
    return parse_triple(text, "--up") if text and "," in text else text


def require_suffix(out: Path, *suffixes: str) -> None:
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, got {out}")


def with_options_of(group: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Makes the fields of a dataclass options of a command, which gets them as `settings`."""
    fields = inspect.signature(group).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            settings = group(**{name: values.pop(name) for name in fields})
            command(settings=settings, **values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *fields.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate
