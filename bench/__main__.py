"""Run the benchmarks, print them, and write JSON, Markdown and the chart."""

from __future__ import annotations

import argparse
import datetime
import json
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ragged

from . import contest, datasets, device, growth, operations, peers, pool, report, small, startup
from .timing import machine

SECTIONS = (
    "device",
    "small",
    "host",
    "operations",
    "pool",
    "datasets",
    "tables",
    "pipelines",
    "training",
    "models",
    "starting",
    "growth",
)


def _gpu_can_be_timed(required: bool) -> bool:
    if reason := device.refusal():
        (sys.exit if required else print)(f"The GPU was not timed: {reason}.")
    return not reason


def _measure(section: str, scale: float, asked_for: bool) -> Iterator[dict[str, Any]]:
    """A section's results. Each one that is yielded replaces the last."""
    if section == "starting":
        yield startup.run()
    elif section == "small":
        yield small.run(scale)
    elif section == "pool":
        yield pool.run(scale)
    elif section == "datasets":
        yield datasets.run(scale)
    elif section == "tables":
        from . import tables  # imports Polars, whose threads are limited by now

        yield tables.run(scale)
    elif section in ("pipelines", "training", "models"):
        if find_spec("torch"):  # these import PyTorch, whose threads are limited by now
            yield import_module(f"{__package__}.{section}").run(scale)
        else:
            message = f"{section.capitalize()} was not timed: PyTorch is missing."
            (sys.exit if asked_for else print)(message)
    elif section == "operations":
        for results in contest.run(section, scale):
            yield results
        if _gpu_can_be_timed(required=False):
            clock = device.Clock(10)
            yield results | {
                "times": {clock.gpu.runtime.name: operations.run(scale, "cuda", clock)}
            }
    elif section == "growth":
        yield from growth.run(scale)
    elif section == "device":
        if _gpu_can_be_timed(required=asked_for):
            yield from device.run()
    else:
        yield from contest.run(section, scale)


def _write(path: Path, text: str) -> None:
    """Whole or not at all, as a time limit may end the run at any moment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "--only", choices=SECTIONS, action="append", help="a section; all by default"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="of the host's workloads")
    parser.add_argument("--out", type=Path, default=Path("bench/results"), help="where to write")
    options = parser.parse_args()
    peers.limit_threads(ragged.get_num_threads())
    for section in options.only or SECTIONS:
        text = None
        for results in _measure(section, options.scale, bool(options.only)):
            results |= {
                "date": str(datetime.date.today()),
                "scale": options.scale,
                "machine": machine(),
            }
            _write(options.out / f"{section}.json", json.dumps(results, indent=1) + "\n")
            text = report.markdown(section, results)
            _write(options.out / f"{section}.md", text)
            _write(options.out / "headline.md", report.headline(options.out))
        if text:
            print(f"\n## {section.capitalize()}\n\n{text}")
            if section == "host":
                _draw(results["entries"], options.out / "host.png")


def _draw(entries: list[dict[str, Any]], path: Path) -> None:
    try:
        from .chart import draw
    except ImportError:
        print("The chart was not drawn: Matplotlib is missing.")
    else:
        draw(entries, path)


if __name__ == "__main__":
    main()
