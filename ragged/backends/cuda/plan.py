"""Working out the rows of a result on the device."""

from __future__ import annotations

from typing import Any

from ..dtypes import INT64
from ..rows import Plan
from .array import DeviceArray
from .launch import THREADS, Kernel, blocks_for, launch
from .values import code_of, value_type

_PLAN = Kernel("plan.cu", "plan", ("KIND",))
_SEARCH = Kernel("search.cu", "search_sorted", ("Value",))
_ROUND = 4 * THREADS
_MOST_BLOCKS = 1024  # each block adds up the totals of those before it


class _Scan:
    """The two passes of plan.cu over `rows` rows."""

    def __init__(self, kind: str, source: DeviceArray, rows: int, *arguments: int) -> None:
        chunk = _ROUND * max(1, blocks_for(rows, _ROUND * _MOST_BLOCKS))
        self.kind, self.blocks = kind, max(1, blocks_for(rows, chunk))
        self.summaries = DeviceArray.empty((self.blocks, 3), INT64, source.device)
        self.arguments = (rows, chunk, source.pointer, *arguments, *[0] * (5 - len(arguments)))

    def run(self, offsets: int = 0, starts: int = 0) -> None:
        """With no outputs, only summarises each block's rows."""
        out = (self.summaries.pointer, offsets, starts)
        launch(self.summaries.runtime, _PLAN, (self.kind,), self.blocks, *out, *self.arguments)

    def summary(self) -> tuple[int, int, int]:
        totals, least, greatest = self.summaries.to_host().T
        return int(totals.sum()), int(least.min()), int(greatest.max())


def _plan(kind: str, source: DeviceArray, rows: int, *arguments: int) -> Plan:
    offsets = DeviceArray.empty((rows + 1,), INT64, source.device)
    starts = DeviceArray.empty((rows if kind in ("ROWS", "SLICES") else 0,), INT64, source.device)
    scan = _Scan(kind, source, rows, *arguments)
    if scan.blocks > 1:
        scan.run()
    scan.run(offsets.pointer, starts.pointer)
    return Plan(offsets, starts, scan.summary if rows else lambda: (0, 0, 0))


def plan_lengths(lengths: DeviceArray) -> Plan:
    return _plan("LENGTHS", lengths, len(lengths))


def plan_spans(starts: DeviceArray, stops: DeviceArray, limit: int) -> Plan:
    plan = _plan("SPANS", starts, len(starts), stops.pointer, limit)
    return Plan(plan.offsets, starts, plan.summary)


def plan_rows(offsets: DeviceArray, indices: DeviceArray, holes: bool) -> Plan:
    return _plan("ROWS", offsets, len(indices), indices.pointer, len(offsets) - 1, holes)


def plan_slices(offsets: DeviceArray, start: Any, stop: Any, step: int) -> Plan:
    bounds = [(0, bound) if type(bound) is int else (bound.pointer, 0) for bound in (start, stop)]
    return _plan("SLICES", offsets, len(offsets) - 1, *bounds[0], *bounds[1], step)


def extremes(values: DeviceArray) -> tuple[int, int]:
    scan = _Scan("LENGTHS", values, len(values))
    scan.run()
    return scan.summary()[1:]


def nonzero(flags: DeviceArray, count: int | None = None) -> DeviceArray:
    scan = _Scan("FLAGS", flags, len(flags))
    scan.run()
    indices = DeviceArray.empty(
        (scan.summary()[0] if count is None else count,), INT64, flags.device
    )
    if len(indices):
        scan.run(starts=indices.pointer)
    return indices


def searchsorted(values: DeviceArray, keys: DeviceArray) -> DeviceArray:
    out = DeviceArray.empty(keys.shape, INT64, keys.device)
    launch(
        out.runtime, _SEARCH, (value_type(values.dtype),), blocks_for(keys.size, THREADS),
        out.pointer, values.pointer, len(values), keys.pointer, keys.size, code_of(values.dtype),
    )  # fmt: skip
    return out
