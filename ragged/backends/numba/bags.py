"""Launchers for weighted sums over *bags* (rows of ids into a table), and for their gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import (
    FLOAT64,
    DType,
    widened,
)
from ...basics.layouts import (
    HUGE,
)
from .. import numpy as numpy_backend
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from .call import Call, narrowed
from .columns import block_of, looked_up
from .kernels.constants import (
    SPREAD_BATCH,
    SPREAD_CHUNK,
    identity_of,
)
from .schedule import (
    CACHED_BYTES,
    Runs,
    long_rows,
    piece_size,
    row_shares,
    split_range,
    write_shares,
)

_REGISTER_BYTES = 384  # the sums of one block of columns must fit the SIMD registers
# A row of up to this many pieces stays whole, because cutting it would wake the threads again.
_WHOLE_PIECES = 8


def bag_sum(call: Call, dtype: DType, id_dtype: DType | None, weighted: bool) -> Launcher | None:
    if call.dtype != widened(call.dtype) and dtype == FLOAT64:
        return None
    run = sum_items(call, dtype, id_dtype, weighted, False)

    def launch(
        table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None, weights: np.ndarray | None,
        _: DType,
    ) -> np.ndarray:  # fmt: skip
        if not offsets.item(-1):
            return numpy_backend.bag_sum(table, offsets, ids, weights, dtype)
        return run(table, offsets, ids, weights)

    return launch


def sum_items(
    call: Call, dtype: DType, id_dtype: DType | None, weighted: bool, averaged: bool
) -> Callable[..., np.ndarray]:
    """Return ``run(table, offsets, ids, weights)``, which sums the items of each bag.

    At least one bag must have an item. `averaged` gives means instead of sums, and works only for
    floats with several columns.
    """
    width, working = call.width, widened(dtype)
    variant, scratch = (call.dtype, working, weighted), 4 * width
    if width == 1 and id_dtype is None and call.dtype == widened(call.dtype):
        near = far = call.kernel("bags.sum_scalars", *variant)
    else:
        block = block_of(width, _REGISTER_BYTES // working.itemsize)
        near = far = call.kernel("bags.sum_columns", *variant, block, id_dtype, False)
        if id_dtype is not None:  # this variant prefetches, for a table that is not in the cache
            far = call.kernel("bags.sum_columns", *variant, block, id_dtype, True)

    def run(
        table: np.ndarray, offsets: np.ndarray, ids: Any = None, weights: Any = None
    ) -> np.ndarray:
        kernel, rows = far if table.nbytes > CACHED_BYTES else near, len(offsets) - 1
        out, rest = call.empty((rows, *call.item_shape), working), (ids, weights, width)
        if not call.large:
            kernel(
                out, table, offsets, offsets[1:], HUGE, 0, rows, *rest, averaged, np.empty(scratch)
            )
            return narrowed(out, dtype)
        items = looked_up(table, offsets)
        longest = _WHOLE_PIECES * piece_size(items)
        Runs.of_rows(items, offsets, longest).call(
            kernel, out, table, *rest, averaged, scratch=scratch
        )
        if pieces := long_rows(items, offsets, longest):
            sums = pieces.runs.results(kernel, working, table, *rest, False, scratch=scratch)
            with np.errstate(all="ignore"):
                for row, own in pieces.each_row():
                    total = sums[own].sum(0, identity_of("sum", working).dtype)
                    length = offsets.item(row + 1) - offsets.item(row)
                    out[row] = total / length if averaged else total
        return narrowed(out, dtype)

    return run


def bag_spread(call: Call, has_ids: bool) -> Launcher:
    width, dtype = call.width, widened(call.dtype)
    kernel, item = (
        call.kernel("bags.add_at" if has_ids else "bags.scale", dtype),
        width * dtype.itemsize,
    )

    def launch(totals: np.ndarray, offsets: Any, ids: Any, weights: Any, count: int) -> np.ndarray:
        if not count or not len(totals):
            return numpy_backend.bag_spread(totals, offsets, ids, weights, count)
        out = empty((count, *call.item_shape), dtype)
        arguments = (out, totals.astype(dtype, copy=False), offsets, weights, width)

        def add_part(first: int, last: int) -> None:
            """Compute ``out[first:last]``. One thread owns the range, so it adds in input order."""
            out[first:last].view(np.uint8).fill(0)  # NumPy uses memset only for bytes
            span = 0 if dtype == FLOAT64 else last - first
            most = min(span, len(ids) // SPREAD_CHUNK)
            scratch, lists = np.empty(most * (width + 1) + span), np.empty(3 * SPREAD_BATCH)
            positions = len(totals) if offsets is None else offsets.item(-1)
            kernel(*arguments, ids, positions, first, last, most, scratch, lists)

        if has_ids:
            split_range(add_part, (), count, (count + len(ids)) * item)
        else:
            write_shares(kernel, arguments, offsets.item, len(totals), item, out.nbytes)
        return narrowed(out, totals.dtype)

    return launch


def bag_dot(call: Call) -> Launcher:
    kernel, item = call.kernel("bags.dot", call.dtype), call.item_bytes

    def launch(totals: np.ndarray, table: np.ndarray, offsets: np.ndarray, ids: Any) -> np.ndarray:
        out = call.empty((offsets.item(-1),), widened(call.dtype))
        arguments = (out, totals, table, offsets, ids, call.width)
        write_shares(kernel, arguments, offsets.item, len(totals), item, len(out) * item)
        return out

    return launch


def softmax_gradient(call: Call) -> Launcher:
    width = call.width
    kernel = call.kernel(
        f"bags.softmax_gradient_{'scalars' if width == 1 else 'items'}", call.dtype
    )

    def launch(g: np.ndarray, shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        out = call.empty(g.shape, g.dtype)

        def run(rows: slice) -> None:
            kernel(out, g, shares, offsets, width, np.empty(width), rows.start, rows.stop)

        if call.large and len(g):
            threads.run_kernel(run, row_shares(g, offsets))
        else:
            run(slice(0, len(offsets) - 1))
        return out

    return launch
