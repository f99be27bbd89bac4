"""Results as tables, JSON and a chart."""

import datetime
import importlib.metadata
import json
import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import rich
import torch
from rich.table import Table
from rich.text import Text

from bench.inputs import Inputs
from pointops import backend
from pointops.io import write_atomically

Result = dict[str, Any]
_PACKAGES = {"torch", "onnxruntime", "openvino", "open3d", "pykeops", "small_gicp", "pykdtree"}
_COLORS = {"ours": "#d1495b", "peer": "#30638e", "aside": "#a9b4c2"}


def print_case(result: Result) -> None:
    caption = result["error_meaning"] and f"error: {result['error_meaning']}"
    table = Table(
        "", title=result["case"], caption=caption, title_justify="left", caption_justify="left"
    )
    for heading in ("ms", "per second", "ratio", "peak MB", "error"):
        table.add_column(heading, justify="right")
    for row in result["rows"]:
        if "seconds" not in row:
            table.add_row(
                Text(f"{row['name']} ({row.get('skipped') or row['failure']})"), style="dim"
            )
            continue
        table.add_row(
            row["name"],
            _figure(1000 * row["seconds"]),
            _figure(1 / row["seconds"]),
            f"{row['ratio']:.2f}x" if row["ratio"] else "",
            "" if row["peak_bytes"] is None else f"{row['peak_bytes'] / 1e6:,.0f}",
            "" if row["error"] is None else f"{row['error']:.1e}",
            style="bold" if row["role"] == "ours" else None,
        )
    rich.print(table)


def print_ranking(results: list[Result]) -> None:
    """Every row of pointops that has a peer, the worst first."""
    table = Table("Ratio", "Case", "Row", "ms", "Fastest peer")
    ranked = []
    for result in results:
        timed = [row for row in result["rows"] if row.get("ratio")]
        for row in timed:
            if row["role"] == "ours":
                peer = min((r for r in timed if r["role"] == "peer"), key=lambda r: r["seconds"])
                milliseconds = _figure(1000 * row["seconds"])
                ranked.append(
                    (row["ratio"], result["case"], row["name"], milliseconds, peer["name"])
                )
    for ratio, *cells in sorted(ranked):
        table.add_row(f"{ratio:.2f}x", *cells)
    rich.print(table)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def write_json(path: Path, inputs: Inputs, results: list[Result], **more: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    report = describe_run(inputs) | more | {"results": results}
    write_atomically(path, json.dumps(report, indent=1).encode() + b"\n")


def describe_run(inputs: Inputs) -> dict[str, Any]:
    commit = subprocess.run(
        "git describe --always --dirty", shell=True, capture_output=True, text=True
    )
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {
        package.name.replace("-", "_"): package.version
        for package in importlib.metadata.distributions()
    }
    return {
        "date": datetime.date.today().isoformat(),
        "commit": os.environ.get("COMMIT") or commit.stdout.strip() or "unknown",
        "processor": models[0] if models else platform.machine(),
        "card": torch.cuda.get_device_name() if inputs.device == "cuda" else None,
        "cpu_target": backend.cpu_target(),
        "threads": inputs.threads,
        "frame": inputs.frame.name,
        "versions": {name: installed[name] for name in sorted(_PACKAGES & installed.keys())},
    }


def write_chart(path: Path, results: list[Result]) -> None:
    from matplotlib.figure import Figure

    lines = (len(results) + 1) // 2
    figure = Figure(figsize=(13, 2.1 * lines), layout="constrained")
    for index, result in enumerate(results):
        axes = figure.add_subplot(lines, 2, index + 1)
        rows = sorted(
            (row for row in result["rows"] if "seconds" in row), key=lambda row: -row["seconds"]
        )
        rates = [1 / row["seconds"] for row in rows]
        bars = axes.barh(
            [row["name"] for row in rows], rates, color=[_COLORS[row["role"]] for row in rows]
        )
        axes.bar_label(bars, [_figure(rate) for rate in rates], padding=3, fontsize=8)
        axes.set_title(result["case"], loc="left", fontsize=10)
        axes.tick_params(labelsize=8, length=0)
        axes.set_xticks([])
        axes.margins(x=0.12)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(
        "Calls a second (longer is faster; grey does another job, rounds more or is hand-folded)"
    )
    figure.savefig(path, dpi=90)
