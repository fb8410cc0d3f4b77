"""The chart that the docs show: each library's time over ours, for every case."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .cases import OPERATIONS
from .peers import NAMES as PEERS
from .workloads import NAMES


def draw(entries: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(NAMES), sharex=True, sharey=True)
    for panel, workload in zip(panels, NAMES, strict=True):
        own = [e for e in entries if e["workload"] == workload]
        for name, marker in zip([*PEERS, "plain copy"], "osD^vP|", strict=True):
            times = [(e, e["copy"] if name == "plain copy" else e["peers"].get(name)) for e in own]
            points = [
                (t / e["ours"], OPERATIONS.index(e["operation"]))
                for e, t in times
                if isinstance(t, float)
            ]
            style = (
                {"color": "black", "s": 70} if name == "plain copy" else {"s": 22, "alpha": 0.85}
            )
            panel.scatter(
                [x for x, _ in points], [y for _, y in points], marker=marker, label=name, **style
            )
        panel.axvspan(0.2, 1, color="0.93", zorder=0)
        panel.axvline(1, color="0.3", linewidth=1)
        panel.set(title=workload, xscale="log", xlim=(0.2, 2000))
        panel.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1000"])
        panel.grid(axis="y", color="0.9")
        panel.set_axisbelow(True)
    panels[0].set_yticks(range(len(OPERATIONS)), OPERATIONS)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "Time as a multiple of ragged's. In the shaded part, the other is faster.", fontsize=10
    )
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
    )
    figure.savefig(path, dpi=130)
