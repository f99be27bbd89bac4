"""The folder of a report: its scores, and contact sheets."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointops.io import encode_png
from pointops.models.base.outputs import OutputFolder, read_json

_SCORES, _SHEET = "scores.json", "contact_sheet.png"


@contextlib.contextmanager
def report_writer(out: Path) -> Iterator[Callable[[dict[str, Any], np.ndarray], None]]:
    """Takes the folder before the long work, and gives the function that writes its result."""

    def of_format_1() -> list[str]:
        is_report = read_json(out / _SCORES).keys() >= {"dataset", "methods", "light_error_degrees"}
        return [_SCORES, _SHEET] if is_report else []

    def write(report: dict[str, Any], sheet: np.ndarray) -> None:
        outputs.require_own([_SCORES, _SHEET])
        outputs.write({_SCORES: json.dumps(report, indent=1).encode(), _SHEET: encode_png(sheet)})

    outputs = OutputFolder(out, ".pointops-scores.json", f"{_SCORES}|{_SHEET}", of_format_1)
    with outputs.locked():
        outputs.require_own([_SCORES, _SHEET])
        yield write
