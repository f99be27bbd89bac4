from pathlib import Path
from typing import Annotated

import torch
import typer
from typer import Option

from bench import report
from bench.harness import find_suites, run_suites
from bench.inputs import Inputs, default_frame, read_frame

_ALL = find_suites()


def main(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_ALL)}.")] = None,
    image: Annotated[Path | None, Option(help="Your own 8-bit image, with --depth.")] = None,
    depth: Annotated[Path | None, Option(help="16-bit PNG in millimetres.")] = None,
    intrinsics: Annotated[str | None, Option(help="A 3x3 text file, or fx,fy,cx,cy.")] = None,
    size: Annotated[int, Option(help="Side of the frame that the network gets.")] = 512,
    only: Annotated[str, Option(help="A pattern for the names of the contestants to run.")] = "",
    cases: Annotated[str, Option(help="A pattern for the names of the cases to run.")] = "",
    threads: int = torch.get_num_threads(),
    seconds: Annotated[float, Option(help="Least time spent on each contestant.")] = 1.5,
    out: Annotated[Path, Option(help="JSON file; a chart goes beside it.")] = Path(
        "build/bench.json"
    ),
) -> None:
    """Time pointops beside its peers."""
    if unknown := set(suites or []) - set(_ALL):
        raise typer.BadParameter(f"no suite {', '.join(unknown)}; choose from {', '.join(_ALL)}")
    if (image is None) != (depth is None):
        raise typer.BadParameter("--image and --depth go together")
    try:
        frame = read_frame(image, depth, intrinsics) if image and depth else default_frame()
    except (OSError, ValueError) as error:
        raise typer.BadParameter(str(error)) from error
    inputs = Inputs(frame, size, threads, seconds)
    suites = suites or [name for name, suite in _ALL.items() if suite.by_default]
    results = []
    for result in run_suites(suites, inputs, only, cases=cases):
        report.print_case(result)
        results.append(result)
        report.write_json(out, inputs, results)
    if any(_ALL[name].ranked for name in suites):
        report.print_ranking(results)
    elif results:
        report.write_chart(out.with_suffix(".png"), results)
    if any("failure" in row for result in results for row in result["rows"]):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
