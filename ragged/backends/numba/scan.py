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
from .folds import fold_pieces, identity_of
from .raw import items_at, load, prefetch_ahead
from .schedule import SHORT, long_rows, row_shares


@inlined
def _add(total: Any, x: Any, discount: float) -> Any:
    return type(total)(total + type(total)(x))


@inlined
def _multiply(total: Any, x: Any, discount: float) -> Any:
    return type(total)(total * type(total)(x))


@inlined
def _discount(total: Any, x: Any, discount: float) -> Any:
    return type(total)(x + discount * total)


@inlined
def _lesser(total: Any, x: Any, discount: float) -> Any:
    return x if (x < total) | (x != x) else total


@inlined
def _greater(total: Any, x: Any, discount: float) -> Any:
    return x if (x > total) | (x != x) else total


@inlined
def _valid(total: Any, x: Any, discount: float) -> Any:
    return x if x == x else total


_STEPS = {
    "sum": _add, "prod": _multiply, "discounted": _discount,
    "min": _lesser, "max": _greater, "valid": _valid,
}  # fmt: skip


@Kernel
def _scan_scalars(op: Scan, source: DType, result: DType, sign: int, varying: bool) -> Compiled:
    """Runs start from `carries`: one for `each`, or one for all. `sign` is the direction."""
    step = _STEPS[op]
    running = np.float64 if op == "discounted" else result.type  # or each step would convert twice

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, carries: int, each: int,
        factors: int, first: int, last: int,
    ) -> None:  # fmt: skip
        to, items = items_at(out, result), items_at(data, source)
        low, high = load(starts, first), 0 if each else load(stops, last - 1)
        discount = 0.0 if varying else items_at(factors, FLOAT64)[0]
        for i in range(first, last):
            row = i if sign > 0 else first + last - 1 - i
            start, stop = load(starts, row), load(stops, row)
            total, at = items_at(carries, result)[row * each], start if sign > 0 else stop - 1
            total = running(total)
            # A short row spills into the next ones, which are written after it.
            if stop - start <= SHORT and low <= at + sign * (SHORT - 1) < high:
                for t in range(SHORT):
                    if varying:
                        discount = items_at(factors, result)[at + sign * t]
                    total = to[at + sign * t] = step(total, items[at + sign * t], discount)
            elif stop - start <= longest:
                for t in range(stop - start):
                    if varying:
                        discount = items_at(factors, result)[at + sign * t]
                    total = to[at + sign * t] = step(total, items[at + sign * t], discount)

    return scan


@Kernel
def _scan_items(op: Scan, source: DType, result: DType, sign: int, varying: bool) -> Compiled:
    step, read, written = _STEPS[op], source.itemsize, result.itemsize

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, carries: int, each: int,
        factors: int, first: int, last: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals = items_at(scratch, result)
        discount = 0.0 if varying else items_at(factors, FLOAT64)[0]
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            for k in range(width):
                totals[k] = items_at(carries, result)[row * each * width + k]
            for i in range(stop - start if stop - start <= longest else 0):
                t = start + i if sign > 0 else stop - 1 - i
                to, at = out + t * width * written, data + t * width * read
                if sign > 0:
                    prefetch_ahead(at, width * read)
                    prefetch_ahead(to, width * written)
                for k in range(width):
                    if varying:
                        discount = items_at(factors, result)[t * width + k]
                    totals[k] = step(totals[k], items_at(at, source)[k], discount)
                    items_at(to, result)[k] = totals[k]

    return scan


def scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: np.ndarray | float,
    reverse: bool,
) -> np.ndarray:  # fmt: skip
    if not data.size:
        return empty(data.shape, dtype)
    sign = -1 if reverse else 1
    if dtype.kind in "iu":
        return _scan(op, data, offsets, dtype, discount, sign)
    with np.errstate(all="ignore"):
        values = data.astype(widened(dtype), copy=False)
        return _scan(op, values, offsets, values.dtype, discount, sign).astype(dtype, copy=False)


@cache
def _identity(op: Scan, dtype: DType) -> np.ndarray:
    if op in ("min", "max"):
        return np.array(identity_of(op, dtype), dtype)
    return np.array({"prod": 1, "valid": np.nan}.get(op, -0.0)).astype(dtype)  # only -0.0 + x is x


def _scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: np.ndarray | float,
    sign: int,
) -> np.ndarray:  # fmt: skip
    width, varying = data.size // len(data), isinstance(discount, np.ndarray)
    kernel = (_scan_scalars if width == 1 else _scan_items)(op, data.dtype, dtype, sign, varying)
    out, factors = empty(data.shape, dtype), discount if varying else np.array(discount, FLOAT64)
    # Only sums are cut into pieces: a piece's own product may overflow where the row's does not.
    pieces = long_rows(data, offsets) if op == "sum" else None
    longest = pieces.longest if pieces else len(data)
    identity = _identity(op, dtype) if width == 1 else _identity(op, dtype).repeat(width)

    def scan_runs(runs: tuple[np.ndarray, ...], carries: np.ndarray, parts: list[slice]) -> None:
        def scan_part(part: slice) -> None:
            scratch = () if width == 1 else (width, np.empty(width, dtype))
            kernel(*given, part.start, part.stop, *scratch)

        given = (out, data, *runs, longest, carries, carries is not identity, factors)
        threads.run_kernel(scan_part, parts)

    scan_runs((offsets, offsets[1:]), identity, row_shares(data, offsets))
    if pieces is not None and len(pieces.rows):
        carries = np.roll(fold_pieces(op, data, pieces, dtype), sign, 0)
        for row in np.split(carries, pieces.firsts[1:]):
            row[::sign][0] = _identity(op, dtype)
            row[::sign].cumsum(0, out=row[::sign])
        scan_runs((pieces.starts, pieces.stops), carries, pieces.shares(data))
    return out
