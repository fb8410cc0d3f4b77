"""Scans in Numba."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import DType, widened
from .raw import inlined, kernel, prefetch_ahead
from .reduce import SHORT, fold_pieces
from .schedule import as_matrix, long_rows, read_only, row_shares

SUM, PROD, DISCOUNTED = range(3)


@inlined
def _next(op: int, total: Any, x: Any, discount: float) -> Any:
    if op == DISCOUNTED:
        return type(total)(x + discount * total)
    return type(total)(total + type(total)(x) if op == SUM else total * type(total)(x))


@inlined
def _scan_scalars(
    op: int,
    out: Any,
    data: Any,
    starts: Any,
    stops: Any,
    longest: int,
    carries: Any,
    discount: float,
) -> None:
    for row in range(len(starts)):
        start, length = uint64(starts[row]), stops[row] - starts[row]
        total = carries[min(row, len(carries) - 1)]
        # A short row spills into the next ones, which are written after it.
        if length <= SHORT and starts[row] + SHORT <= stops[-1] and len(carries) == 1:
            for t in range(SHORT):
                total = _next(op, total, data[start + uint64(t)], discount)
                out[start + uint64(t)] = total
        elif length <= longest:
            for t in range(length):
                total = _next(op, total, data[start + uint64(t)], discount)
                out[start + uint64(t)] = total


@inlined
def _scan_items(
    op: int,
    out: Any,
    data: Any,
    starts: Any,
    stops: Any,
    longest: int,
    carries: Any,
    discount: float,
) -> None:
    totals = carries[0].copy()
    for row in range(len(starts)):
        if stops[row] - starts[row] <= longest:
            for k in range(len(totals)):
                totals[k] = carries[min(row, len(carries) - 1), k]
            for t in range(starts[row], stops[row]):
                prefetch_ahead(data, t, t + 1)
                prefetch_ahead(out, t, t + 1)
                for k in range(len(totals)):
                    totals[k] = _next(op, totals[k], data[uint64(t), k], discount)
                    out[uint64(t), k] = totals[k]


def _specialised(op: int) -> Any:
    """Rows start from `carries`: one for each, or one for all."""

    def scan(
        out: Any, data: Any, starts: Any, stops: Any, longest: int, carries: Any, discount: float
    ) -> None:
        if data.ndim == 1:
            _scan_scalars(op, out, data, starts, stops, longest, carries, discount)
        else:
            _scan_items(op, out, data, starts, stops, longest, carries, discount)

    return kernel(scan)


_KERNELS = {name: _specialised(op) for op, name in enumerate(("sum", "prod", "discounted"))}


def scan(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: float
) -> np.ndarray:
    result: np.ndarray = host_memory.empty(data.shape, widened(dtype))
    with np.errstate(all="ignore"):
        if data.size:
            data = as_matrix(data.astype(widened(data.dtype), copy=False))
            _scan(op, as_matrix(result), read_only(data), read_only(offsets), discount)
        return result.astype(dtype, copy=False)


def _scan(op: str, out: np.ndarray, data: np.ndarray, offsets: np.ndarray, discount: float) -> None:
    # Only sums are cut into pieces: a piece's own product may overflow where the row's does not.
    pieces = long_rows(data, offsets) if op == "sum" else None
    longest = pieces.longest if pieces else len(data)
    identity = np.full((1, *data.shape[1:]), 1.0 if op == "prod" else -0.0).astype(out.dtype)

    def scan_rows(part: slice) -> None:
        _KERNELS[op](out, data, offsets[:-1][part], offsets[1:][part], longest, identity, discount)

    threads.run(scan_rows, row_shares(data, offsets))
    if pieces is None or not len(pieces.rows):
        return
    carries = np.roll(fold_pieces(op, data, pieces, out.dtype), 1, 0)
    for row in np.split(carries, pieces.firsts[1:]):
        row[0] = identity[0]
        row.cumsum(0, out=row)

    def scan_pieces(part: slice) -> None:
        _KERNELS[op](
            out, data, pieces.starts[part], pieces.stops[part], longest, carries[part], 0.0
        )

    threads.run(scan_pieces, pieces.shares(data))
