"""The planning primitives in NumPy, which compute the offsets of a result's rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.layouts import Plan
from .runs import RAMP, running_total

# A negative shortest length marks a plan as invalid.
_INVALID_PLAN = Plan(RAMP[:1], RAMP[:0], lambda: (0, -1, 0))


def extremes(values: np.ndarray) -> tuple[int, int]:
    # argmin and argmax have less call overhead than min and max, and scan as quickly.
    return values.item(values.argmin()), values.item(values.argmax())


def _plan(lengths: np.ndarray, starts: np.ndarray) -> Plan[np.ndarray]:
    offsets = running_total(lengths)
    shortest, longest = extremes(lengths) if len(lengths) else (0, 0)
    return Plan(offsets, starts, lambda: (offsets.item(-1), shortest, longest))


def plan_lengths(lengths: np.ndarray) -> Plan[np.ndarray]:
    return _plan(lengths, lengths)


def plan_spans(starts: np.ndarray, stops: np.ndarray, limit: int) -> Plan[np.ndarray]:
    for bounds in (starts, stops) if len(starts) else ():
        least, greatest = extremes(bounds)
        if least < 0 or greatest > limit:
            return _INVALID_PLAN
    return _plan(stops - starts, starts)


def plan_rows(offsets: np.ndarray, indices: np.ndarray, holes: bool) -> Plan[np.ndarray]:
    if holes:
        starts = offsets.take(np.maximum(indices, 0))
        return _plan(offsets.take(indices + 1) - starts, starts)
    try:
        starts = offsets[:-1].take(indices)
    except IndexError:
        return _INVALID_PLAN
    return _plan(offsets[1:].take(indices) - starts, starts)


def plan_slices(offsets: np.ndarray, start: Any, stop: Any, step: int) -> Plan[np.ndarray]:
    lengths = offsets[1:] - offsets[:-1]
    least, most = (0, lengths) if step > 0 else (-1, lengths - 1)

    def resolve(bound: Any) -> Any:
        if type(bound) is int:
            return np.minimum(most, bound) if bound >= 0 else np.maximum(lengths + bound, least)
        return np.where(bound >= 0, np.minimum(most, bound), np.maximum(lengths + bound, least))

    start, stop = resolve(start), resolve(stop)
    spans = np.maximum(stop - start if step > 0 else start - stop, 0)
    return _plan(spans if abs(step) == 1 else -(-spans // abs(step)), offsets[:-1] + start)


def nonzero(flags: np.ndarray, count: int | None) -> np.ndarray:
    return flags.nonzero()[0].astype(np.int64, copy=False)


def searchsorted(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return values.searchsorted(keys).astype(np.int64, copy=False)
