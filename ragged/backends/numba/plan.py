"""Launching the primitives that work out the rows of a result.

One kernel measures the new rows, and writes their lengths where their offsets will go. A second
kernel turns those lengths into offsets.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.dtypes import (
    INT64,
)
from ...basics.layouts import (
    Plan,
)
from .. import threads
from ..binding import Launcher
from .call import Call, Compiled
from .schedule import (
    ROW_COST,
)


def _planner(call: Call, name: str) -> Callable[..., Plan[np.ndarray]]:
    """Return ``plan(starts, *arguments)``, which measures rows with the kernel `name`.

    The resulting `Plan` has ``len(starts)`` rows.
    """
    measure, to_offsets, allocate = call.kernel(name), call.kernel("plan.accumulate"), call.empty

    def plan(starts: np.ndarray, *arguments: object) -> Plan[np.ndarray]:
        rows = len(starts)
        offsets = allocate((rows + 1,), INT64)
        offsets[0] = 0
        # Planning a row takes about a nanosecond, and threads must be woken for both passes.
        if ROW_COST * rows < 4 * threads.SHARED_FROM:
            measure(offsets, starts, *arguments, 0, rows)
            summary = to_offsets(offsets, 0, 0, rows) if rows else (0, 0, 0)
        else:
            summary = _on_threads(measure, to_offsets, offsets, (starts, *arguments))
        return Plan(offsets, starts, lambda: summary)

    return plan


def _on_threads(
    measure: Compiled, to_offsets: Compiled, offsets: np.ndarray, arguments: tuple[object, ...]
) -> tuple[int, int, int]:
    parts = threads.slices(len(offsets) - 1, ROW_COST * len(offsets))
    totals, summaries = np.zeros(len(parts) + 1, INT64), np.empty((3, len(parts)), INT64)

    def measure_part(i: int) -> None:
        totals[i + 1] = measure(offsets, *arguments, parts[i].start, parts[i].stop)

    def scan_part(i: int) -> None:
        summaries[:, i] = to_offsets(offsets, totals.item(i), parts[i].start, parts[i].stop)

    threads.run(measure_part, range(len(parts)))
    totals.cumsum(out=totals)
    threads.run(scan_part, range(len(parts)))
    return totals.item(-1), int(summaries[1].min()), int(summaries[2].max())


def plan_lengths(call: Call) -> Launcher:
    return _planner(call, "plan.copy_lengths")


def plan_rows(call: Call) -> Launcher:
    plan = _planner(call, "plan.measure_rows")

    def launch(offsets: np.ndarray, indices: np.ndarray, holes: bool) -> Plan[np.ndarray]:
        return plan(call.empty(indices.shape, INT64), offsets, len(offsets) - 1, indices, holes)

    return launch


def plan_slices(call: Call) -> Launcher:
    plan = _planner(call, "plan.measure_slices")

    def launch(
        offsets: np.ndarray, start: np.ndarray | int, stop: np.ndarray | int, step: int
    ) -> Plan[np.ndarray]:
        starts = call.empty((len(offsets) - 1,), INT64)
        return plan(
            starts, offsets, start, stop, isinstance(start, int), isinstance(stop, int), step
        )

    return launch
