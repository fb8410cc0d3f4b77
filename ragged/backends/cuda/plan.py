"""Computing the offsets of a result's rows on the GPU, as a prefix sum of their lengths."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...basics.dtypes import INT64
from ...basics.layouts import Plan
from .buffer import D, DeviceBuffer
from .dtypes import code_of, value_type
from .runtime.launch import THREADS, Kernel, blocks_for, launch

PLAN = Kernel("plan.cu", "plan", ("KIND",))
_SEARCH = Kernel("search.cu", "search_sorted", ("Value",))
_ROUND = 4 * THREADS  # rows that a block takes at a time
_MOST_BLOCKS = 1024  # limited because each block sums the totals of all earlier blocks


class _PrefixSum:
    """The prefix sum of plan.cu. `kind` says how it finds each row's length from the arguments."""

    def __init__(self, kind: str, source: DeviceBuffer, rows: int, *arguments: Any) -> None:
        chunk = _ROUND * max(1, blocks_for(rows, _ROUND * _MOST_BLOCKS))
        self.kind, self.blocks = kind, max(1, blocks_for(rows, chunk))
        self.summaries = source._new((self.blocks, 3), INT64)
        self.arguments: list[Any] = [rows, chunk, source, *arguments, *[0] * (5 - len(arguments))]

    def run(self, offsets: DeviceBuffer | None = None, starts: DeviceBuffer | None = None) -> None:
        """Launch one pass. With no outputs, it writes only each block's summary."""
        out = (self.summaries, offsets, starts)
        launch(self.summaries.runtime, PLAN, (self.kind,), self.blocks, *out, *self.arguments)


def read_summary(summaries: DeviceBuffer) -> tuple[int, int, int]:
    """Wait for the GPU, and combine the blocks' summaries into ``(total, shortest, longest)``."""
    totals, least, greatest = summaries.to_host().T
    return int(totals.sum()), int(least.min()), int(greatest.max())


def _plan(kind: str, source: D, rows: int, *arguments: Any) -> Plan[D]:
    offsets = source._new((rows + 1,))
    starts = source._new((rows,)) if kind in ("ROWS", "SLICES") else source
    scan = _PrefixSum(kind, source, rows, *arguments)
    if scan.blocks > 1:  # each block needs the totals of the earlier ones
        scan.run()
    scan.run(offsets, None if starts is source else starts)
    return Plan(
        offsets, starts, partial(read_summary, scan.summaries) if rows else lambda: (0, 0, 0)
    )


def plan_lengths(lengths: D) -> Plan[D]:
    return _plan("LENGTHS", lengths, len(lengths))


def plan_spans(starts: D, stops: D, limit: int) -> Plan[D]:
    return _plan("SPANS", starts, len(starts), stops, limit)


def plan_rows(offsets: D, indices: D, holes: bool) -> Plan[D]:
    return _plan("ROWS", offsets, len(indices), indices, len(offsets) - 1, holes)


def plan_slices(offsets: D, start: D | int, stop: D | int, step: int) -> Plan[D]:
    bounds = [(0, bound) if isinstance(bound, int) else (bound, 0) for bound in (start, stop)]
    return _plan("SLICES", offsets, len(offsets) - 1, *bounds[0], *bounds[1], step)


def extremes(values: DeviceBuffer) -> tuple[int, int]:
    scan = _PrefixSum("LENGTHS", values, len(values))
    scan.run()
    return read_summary(scan.summaries)[1:]


def searchsorted(values: D, keys: D) -> D:
    out = keys._new(keys.shape, INT64)
    launch(
        out.runtime, _SEARCH, (value_type(values.dtype),), blocks_for(keys.size, THREADS),
        out, values, len(values), keys, keys.size, code_of(values.dtype),
    )  # fmt: skip
    return out
