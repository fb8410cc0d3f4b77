"""Scans in NumPy."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import DType, widened
from .. import host_memory
from .groups import Group, by_length, in_turn
from .reduce import UFUNCS


def scan(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: float
) -> np.ndarray:
    if op == "sum" and dtype.kind in "iu":
        # Integers wrap exactly, so one running total serves every row. Floats would not.
        running = np.zeros((len(data) + 1, *data.shape[1:]), dtype)
        out = running[1:]
        np.add.accumulate(data, 0, dtype, out)
        out -= running.take(offsets[:-1], 0).repeat(offsets[1:] - offsets[:-1], 0)
        return out
    data = data.astype(widened(data.dtype), copy=False)
    out = host_memory.empty(data.shape, widened(dtype))

    def run(group: Group) -> None:
        rows = group.read(data)
        if op == "discounted":
            group.write(out, _discounted(rows, discount))
        else:
            group.write(out, UFUNCS[op].accumulate(rows, 1, out.dtype))

    in_turn(run, by_length(data, offsets))
    with np.errstate(over="ignore"):
        return out.astype(dtype, copy=False)


def _discounted(rows: np.ndarray, factor: float) -> np.ndarray:
    """Each pass doubles the number of items that every total covers."""
    totals, reach, limits = rows.astype(np.float64), 1, np.finfo(np.float64)
    while reach < totals.shape[1]:
        totals[:, reach:] += factor * totals[:, :-reach]
        reach *= 2
        if factor:  # kept from 0 and inf, which would turn an inf or a 0 into NaN
            factor = min(max(factor * factor, float(limits.smallest_subnormal)), float(limits.max))
    return totals
