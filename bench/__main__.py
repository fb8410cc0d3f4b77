"""Run the benchmarks, print them, and write JSON, Markdown and the chart."""

from __future__ import annotations

import argparse
import datetime
import json
from pathlib import Path
from typing import Any

import ragged

from . import contest, datasets, device, operations, peers, report, startup
from .timing import machine, seconds

SECTIONS = ("device", "host", "operations", "datasets", "starting")


def _measure(section: str, scale: float) -> dict[str, Any] | None:
    if section == "starting":
        return startup.run()
    if section == "datasets":
        return datasets.run(scale)
    if section == "operations":
        times = {"the host": operations.run(scale, "cpu", seconds)}
        if not device.refusal():
            clock = device.Clock(10)
            times[clock.runtime.name] = operations.run(scale, "cuda", clock)
        return {"times": times}
    if section == "device":
        if reason := device.refusal():
            print(f"The GPU was not timed: {reason}.")
            return None
        return device.run()
    found, missing = peers.load()
    entries = contest.run(found, scale)
    return {
        "backend": ragged.host_backend(),
        "missing": missing,
        "entries": entries,
    }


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
        if results := _measure(section, options.scale):
            results |= {
                "date": str(datetime.date.today()),
                "scale": options.scale,
                "machine": machine(),
            }
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"{section}.json").write_text(json.dumps(results, indent=1) + "\n")
            text = report.markdown(section, results)
            (options.out / f"{section}.md").write_text(text, encoding="utf-8")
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
