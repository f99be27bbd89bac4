"""How far the normals from estimated depth are from those of a sensor's depth.

Run as `python -m bench.estimated_depth [--depth-model M] [--pictures FOLDER]`, with $POINTOPS_DATA.
"""

import os
from pathlib import Path

import numpy as np
import typer

from bench.sensors import FRAMES
from pointops import io, models
from pointops.models.monocular import DEFAULT_MODEL, estimate_depth

_FACING_THE_CAMERA = np.array([0, 0, -1.0])


def compare(frame: io.FrameData, depth_model: str) -> tuple[list[float], np.ndarray]:
    """Median degrees of error where the sensor measured, of the estimate and of a flat picture.

    Also the photo beside both sets of normals.
    """
    measured = models.decompose(**frame._asdict()).cpu()
    estimate = frame._replace(depth=estimate_depth(frame.rgb, depth_model))
    estimated = models.decompose(**estimate._asdict()).cpu()
    truth, found = np.asarray(measured.normals), np.asarray(estimated.normals)
    errors = []
    for normals in (found, _FACING_THE_CAMERA):
        cosines = (normals * truth).sum(-1)[measured.valid.numpy()]
        errors.append(float(np.degrees(np.arccos(np.median(cosines)))))
    shown = [(127.5 * (1 + normals * [1, -1, -1])).astype(np.uint8) for normals in (truth, found)]
    return errors, np.hstack([frame.rgb, *shown])


def main(depth_model: str = DEFAULT_MODEL, pictures: Path | None = None) -> None:
    print(f"{'median degrees':24}{'estimated':>10}{'flat':>10}")
    table = []
    for entry in FRAMES:
        name, *patterns = entry.split()
        folder = Path(os.environ["POINTOPS_DATA"], "rgbd", name)
        frame = io.read_frame(*(next(folder.glob(pattern)) for pattern in patterns))
        errors, picture = compare(frame, depth_model)
        table.append(errors)
        _print_row(name, errors)
        if pictures:
            pictures.mkdir(parents=True, exist_ok=True)
            (pictures / f"{name.replace('/', '-')}.png").write_bytes(io.encode_png(picture))
    _print_row("mean", np.mean(table, 0).tolist())


def _print_row(name: str, errors: list[float]) -> None:
    print(f"{name:24}" + "".join(f"{error:10.1f}" for error in errors), flush=True)


if __name__ == "__main__":
    typer.run(main)
