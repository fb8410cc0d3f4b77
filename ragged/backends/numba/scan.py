"""Scans in Numba."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, DType, widened
from ...basics.layouts import Scan
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel, inlined
from .raw import items_at, load, prefetch_ahead
from .reduce import SHORT, fold_pieces
from .schedule import long_rows, row_shares


@inlined
def _add(total: Any, x: Any, discount: float) -> Any:
    return type(total)(total + type(total)(x))


@inlined
def _multiply(total: Any, x: Any, discount: float) -> Any:
    return type(total)(total * type(total)(x))


@inlined
def _discount(total: Any, x: Any, discount: float) -> Any:
    return type(total)(x + discount * total)


_STEPS = {"sum": _add, "prod": _multiply, "discounted": _discount}


@Kernel
def _scan_scalars(op: Scan, source: DType, result: DType) -> Compiled:
    """Runs start from `carries`: one for `each`, or one for all."""
    step = _STEPS[op]

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, carries: int, each: int,
        factor: int, first: int, last: int,
    ) -> None:  # fmt: skip
        to, items = items_at(out, result), items_at(data, source)
        discount, end = items_at(factor, FLOAT64)[0], 0 if each else load(stops, last - 1)
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            total = items_at(carries, result)[row * each]
            # A short row spills into the next ones, which are written after it.
            if stop - start <= SHORT and start + SHORT <= end:
                for t in range(SHORT):
                    total = to[start + t] = step(total, items[start + t], discount)
            elif stop - start <= longest:
                for t in range(start, stop):
                    total = to[t] = step(total, items[t], discount)

    return scan


@Kernel
def _scan_items(op: Scan, source: DType, result: DType) -> Compiled:
    step, read, written = _STEPS[op], source.itemsize, result.itemsize

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, carries: int, each: int,
        factor: int, first: int, last: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals, discount = items_at(scratch, result), items_at(factor, FLOAT64)[0]
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            for k in range(width):
                totals[k] = items_at(carries, result)[row * each * width + k]
            for t in range(start, stop if stop - start <= longest else start):
                to, at = out + t * width * written, data + t * width * read
                prefetch_ahead(at, width * read)
                prefetch_ahead(to, width * written)
                for k in range(width):
                    totals[k] = step(totals[k], items_at(at, source)[k], discount)
                    items_at(to, result)[k] = totals[k]

    return scan


def scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: float
) -> np.ndarray:
    if not data.size:
        return empty(data.shape, dtype)
    if dtype.kind in "iu":
        return _scan(op, data, offsets, dtype, discount)
    with np.errstate(all="ignore"):
        values = data.astype(widened(dtype), copy=False)
        return _scan(op, values, offsets, values.dtype, discount).astype(dtype, copy=False)


@cache
def _identity(op: Scan, dtype: DType) -> np.ndarray:
    return np.array(1.0 if op == "prod" else -0.0).astype(dtype)  # only -0.0 + x is always x


def _scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: float
) -> np.ndarray:
    width = data.size // len(data)
    kernel = (_scan_scalars if width == 1 else _scan_items)(op, data.dtype, dtype)
    out, factor = empty(data.shape, dtype), np.array(discount, FLOAT64)
    # Only sums are cut into pieces: a piece's own product may overflow where the row's does not.
    pieces = long_rows(data, offsets) if op == "sum" else None
    longest = pieces.longest if pieces else len(data)
    identity = _identity(op, dtype) if width == 1 else _identity(op, dtype).repeat(width)

    def scan_runs(runs: tuple[np.ndarray, ...], carries: np.ndarray, parts: list[slice]) -> None:
        def scan_part(part: slice) -> None:
            scratch = () if width == 1 else (width, np.empty(width, dtype))
            each = carries is not identity
            kernel(
                out, data, *runs, longest, carries, each, factor, part.start, part.stop, *scratch
            )

        threads.run_kernel(scan_part, parts)

    scan_runs((offsets, offsets[1:]), identity, row_shares(data, offsets))
    if pieces is not None and len(pieces.rows):
        carries = np.roll(fold_pieces(op, data, pieces, dtype), 1, 0)
        for row in np.split(carries, pieces.firsts[1:]):
            row[0] = _identity(op, dtype)
            row.cumsum(0, out=row)
        scan_runs((pieces.starts, pieces.stops), carries, pieces.shares(data))
    return out
