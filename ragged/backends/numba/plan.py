"""Working out the rows of a result, in Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import host_memory, threads
from ..dtypes import INT64
from ..rows import Plan
from .raw import address, kernel, load, prefetch, store
from .remap import ROW_COST


def _plan(offsets: np.ndarray, lengths: np.ndarray, starts: np.ndarray | None) -> Plan:
    """Total each thread's rows, then scan them. `lengths` may be ``offsets[1:]``."""
    parts = threads.slices(len(lengths), 8 * len(lengths))
    summaries = np.zeros((len(parts), 3), INT64)
    shares = range(len(parts))
    threads.run(
        lambda i: _summarise(address(lengths[parts[i]]), len(lengths[parts[i]]), summaries[i]),
        shares,
    )
    totals, shortest, longest = summaries.T
    before = totals.cumsum() - totals
    offsets[0] = 0
    threads.run(
        lambda i: _accumulate(offsets[1:][parts[i]], address(lengths[parts[i]]), before[i]), shares
    )
    return Plan(
        offsets, starts, lambda: (int(totals.sum()), int(shortest.min()), int(longest.max()))
    )


def _buffers(rows: int) -> tuple[np.ndarray, np.ndarray]:
    return host_memory.empty((rows + 1,), INT64), host_memory.empty((rows,), INT64)


def plan_lengths(lengths: np.ndarray) -> Plan:
    return _plan(host_memory.empty((len(lengths) + 1,), INT64), lengths, None)


def plan_rows(offsets: np.ndarray, indices: np.ndarray, holes: bool) -> Plan:
    out, starts = _buffers(len(indices))

    def measure(part: slice) -> None:
        to, picks = (address(out[1:][part]), address(starts[part])), indices[part]
        measure_rows(*to, address(offsets), len(offsets) - 1, address(picks), len(picks), holes)

    threads.run(measure, threads.slices(len(indices), ROW_COST * len(indices)))
    return _plan(out, out[1:], starts)


def plan_slices(offsets: np.ndarray, start: Any, stop: Any, step: int) -> Plan:
    out, starts = _buffers(len(offsets) - 1)
    bounds = [(0, bound) if type(bound) is int else (address(bound), 0) for bound in (start, stop)]
    _measure_slices(out[1:], starts, address(offsets), *bounds[0], *bounds[1], step)
    return _plan(out, out[1:], starts)


@kernel
def _summarise(lengths: int, rows: int, summary: np.ndarray) -> None:
    total = 0
    shortest = longest = load(lengths, 0) if rows else 0
    for row in range(rows):
        length = load(lengths, row)
        total, shortest, longest = total + length, min(shortest, length), max(longest, length)
    summary[0], summary[1], summary[2] = total, shortest, longest


@kernel
def _accumulate(stops: np.ndarray, lengths: int, total: int) -> None:
    for row in range(len(stops)):
        total += load(lengths, row)
        stops[row] = total


@kernel
def measure_rows(
    lengths: int, starts: int, offsets: int, rows: int, indices: int, count: int, holes: bool
) -> None:
    for i in range(count):
        prefetch(offsets + 8 * load(indices, min(i + 32, count - 1)))
        row, start, length = load(indices, i), 0, 0 if holes else -1
        row += rows if row < 0 and not holes else 0
        if 0 <= row < rows:
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
        store(starts, i, start)
        store(lengths, i, length)


@kernel
def _measure_slices(
    lengths: np.ndarray, starts: np.ndarray, offsets: int,
    each_start: int, one_start: int, each_stop: int, one_stop: int, step: int,
) -> None:  # fmt: skip
    least = 0 if step > 0 else -1
    for row in range(len(lengths)):
        length = load(offsets, row + 1) - load(offsets, row)
        start = load(each_start, row) if each_start else one_start
        stop = load(each_stop, row) if each_stop else one_stop
        start = min(start, length + least) if start >= 0 else max(start + length, least)
        stop = min(stop, length + least) if stop >= 0 else max(stop + length, least)
        span = max(stop - start if step > 0 else start - stop, 0)
        starts[row] = load(offsets, row) + start
        lengths[row] = span if abs(step) == 1 else (span + abs(step) - 1) // abs(step)
