"""`reduce` in Numba."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT32, INT64, DType, is_float, widened
from ...basics.layouts import Fold, Packed
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty
from ..numpy.reduce import Steps
from .bags import bag_sum, locate_items
from .compiling import Compiled, Kernel
from .exponentials import of_rows
from .folds import fold, fold_pieces, fold_rows
from .moments import moments
from .packing import spread
from .raw import items_at, lane_of, load, store
from .runs import copy_item, whole_item
from .schedule import CACHED_BYTES, ROW_COST, SHORT, long_rows, row_shares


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
    if op in ("argmin", "argmax"):
        values = data.astype(widened(data.dtype), copy=False)
        out = (
            locate_items(op, values, offsets, None)
            if data.ndim > 1
            else _locate(op, values, offsets)
        )
    elif op in ("sum", "mean") and wide and is_float(dtype):
        out = bag_sum(data, offsets, None, None, dtype if op == "sum" else widened(dtype))
        if op == "mean":
            with np.errstate(all="ignore"):
                lengths = np.diff(offsets).astype(out.dtype).reshape(-1, *[1] * (data.ndim - 1))
                out = np.divide(out, lengths, out=out).astype(dtype, copy=False)
    elif op in ("mean", "var", "std"):
        with np.errstate(all="ignore"):
            out = moments(op, data, offsets, dtype, ddof)
    elif op == "logsumexp" and dtype == FLOAT32:
        out = of_rows(
            op, data, offsets, lambda x: STEPS.reduce(op, x, np.array([0, len(x)]), dtype)
        )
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
            if load(offsets, row) == load(offsets, row + 1):
                copy_item(out + row * item, fill, item, lane)

    return mend


def _locate(op: str, data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    search = _find(data.dtype)
    pieces = long_rows(data, offsets)
    given = op[3:], data, offsets, data.dtype
    best = fold(*given) if data.dtype.kind == "b" else fold_rows(*given, pieces.longest)
    out = empty(best.shape, INT64)

    def find(part: slice) -> None:
        search(out, data, len(data), offsets, pieces.longest, best, part.start, part.stop)

    threads.run_kernel(find, row_shares(data, offsets))
    if len(pieces.rows):  # only the best piece of a long row is searched
        locate, folded = getattr(np, op), fold_pieces(op[3:], data, pieces, data.dtype)
        for row, first, end in zip(
            pieces.rows, pieces.firsts, [*pieces.firsts[1:], len(folded)], strict=True
        ):
            piece = first + locate(folded[first:end])
            start, stop = pieces.starts[piece], pieces.stops[piece]
            out[row] = start - offsets[row] + locate(data[start:stop])
    return out


@Kernel
def _find(dtype: DType) -> Compiled:
    """Where each row up to `longest` first holds its `best` value, or NaN."""

    def find(
        out: int, data: int, total: int, offsets: int, longest: int, best: int,
        first: int, last: int,
    ) -> None:  # fmt: skip
        items = items_at(data, dtype)
        for row in range(first, last):
            start, wanted, found = load(offsets, row), items_at(best, dtype)[row], 0
            length = load(offsets, row + 1) - start
            if length <= SHORT and start + SHORT <= total:
                for t in range(SHORT - 1, -1, -1):  # the next row's matches give way to this one's
                    x = items[start + t]
                    found = t if (x == wanted) | (x != x) else found
            elif length <= longest:
                for t in range(length):
                    x = items[start + t]
                    if x == wanted or x != x:
                        found = t
                        break
            store(out, row, found)

    return find
