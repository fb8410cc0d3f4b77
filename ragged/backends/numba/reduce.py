"""`reduce` in Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import BOOL, FLOAT32, DType, is_float
from ...basics.layouts import Fold, Packed
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty
from ..numpy.reduce import Steps
from .bags import sum_items
from .compiling import Compiled, Kernel
from .exponentials import of_rows
from .find_first import any_or_all, locate_extremes
from .flags import count_flags
from .folds import fold
from .moments import moments
from .packing import spread
from .runs import copy_item, whole_item
from .schedule import CACHED_BYTES, ROW_COST, row_shares
from .simd.memory import lane_of, load, unguessed


def _spread(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return spread(values, Packed(offsets, offsets.item(-1)))


def _apply(ufunc: Any, out: np.ndarray, *inputs: np.ndarray) -> None:
    step = max(1, 4 * CACHED_BYTES // max(1, out[:1].nbytes))
    threads.run(
        lambda i: ufunc(*[x[i : i + step] for x in inputs], out=out[i : i + step]),
        range(0, len(out), step),
    )


STEPS = Steps(fold, _spread, _apply, threads.run)


def by_cachefuls(
    function: Callable[[slice, slice, np.ndarray], None], data: np.ndarray, offsets: np.ndarray
) -> None:
    """Call it with some rows, their items and their own offsets, for several passes over each."""

    def run(rows: slice) -> None:
        own = offsets[rows.start : rows.stop + 1]
        function(rows, slice(own.item(0), own.item(-1)), own - own.item(0))

    threads.run(run, row_shares(data, offsets, max(1, data.nbytes // (2 * CACHED_BYTES))))


def reduce(
    op: Fold, data: np.ndarray, offsets: np.ndarray, dtype: DType, fill: np.ndarray | None,
    ddof: float,
) -> np.ndarray:  # fmt: skip
    if not data.size:
        return numpy_backend.reduce(op, data, offsets, dtype, fill, ddof)
    item, wide = dtype.itemsize * (data.size // len(data)), data.size > len(data)
    mend = None if fill is None else _fill_empty_rows(lane_of(item))
    if data.dtype == BOOL and op in ("min", "max"):
        op = "all" if op == "min" else "any"
    if op in ("argmin", "argmax"):
        out = locate_extremes(op, data, offsets)
    elif op in ("any", "all") and not wide:
        out = any_or_all(op, data, offsets)
    elif op == "sum" and data.dtype == BOOL and not wide:
        out = count_flags(data, offsets).astype(dtype, copy=False)
    elif op in ("sum", "mean") and wide and is_float(dtype):
        out = sum_items(data, offsets, None, None, dtype, op == "mean")
    elif op in ("mean", "var", "std"):
        with np.errstate(all="ignore"):
            out = moments(op, data, offsets, dtype, ddof)
    elif op == "logsumexp" and dtype == FLOAT32:
        out = of_rows(op, data, offsets)
    elif op == "logsumexp":
        out = empty((len(offsets) - 1, *data.shape[1:]), dtype)

        def write(rows: slice, items: slice, own: np.ndarray) -> None:
            out[rows] = STEPS.reduce(op, data[items], own, dtype)

        by_cachefuls(write, data, offsets)
    else:
        out = STEPS.reduce(op, data, offsets, dtype)
    if mend is not None and fill is not None:
        given = (out, offsets, whole_item(fill, data.shape[1:]), item)
        parts = threads.slices(len(out), ROW_COST * len(out))
        threads.run_kernel(lambda part: mend(*given, part.start, part.stop), parts)
    return out


@Kernel
def _fill_empty_rows(lane: int) -> Compiled:
    def mend(out: int, offsets: int, fill: int, item: int, first: int, last: int) -> None:
        for row in range(first, last):
            to, is_empty = out + row * item, load(offsets, row) == load(offsets, row + 1)
            if lane or is_empty:
                copy_item(to, unguessed(is_empty, fill, to), item, lane)

    return mend
