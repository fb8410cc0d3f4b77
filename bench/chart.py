"""The chart that the docs show: the time of each contender over ours."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .cases import OPERATIONS
from .peers import LOOPS
from .peers import NAMES as PEERS
from .workloads import LARGE


def draw(entries: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(LARGE), sharex=True, sharey=True)
    for panel, workload in zip(panels, LARGE, strict=True):
        own = [e for e in entries if e["workload"] == workload]
        for name, marker in zip([*PEERS, *LOOPS, "floor"], "*osD^vPx+|", strict=True):
            times = [(e, e["floor"] if name == "floor" else e["peers"].get(name)) for e in own]
            points = [
                (t / e["ours"], OPERATIONS.index(e["operation"]))
                for e, t in times
                if isinstance(t, float)
            ]
            style = {"color": "black", "s": 70} if name == "floor" else {"s": 22, "alpha": 0.85}
            panel.scatter(
                [x for x, _ in points], [y for _, y in points], marker=marker, label=name, **style
            )
        panel.axvspan(0.05, 1, color="0.93", zorder=0)
        panel.axvline(1, color="0.3", linewidth=1)
        panel.set(title=workload, xscale="log", xlim=(0.05, 500))
        panel.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
        panel.grid(axis="y", color="0.9")
        panel.set_axisbelow(True)
    panels[0].set_yticks(range(len(OPERATIONS)), OPERATIONS)
    panels[0].invert_yaxis()
    figure.supxlabel(
        "Time as a multiple of ragged's. In the shaded part, the other is faster.", fontsize=10
    )
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=130)
