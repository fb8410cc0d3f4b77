"""Scans in Numba."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, DType, widened
from ...basics.layouts import Scan
from ..host_memory import empty
from .carries import carried_in
from .compiling import Compiled, Kernel, contracted, inlined
from .folds import STEPS, identity_of
from .schedule import SHORT, Pieces, Runs, long_rows, piece_size, run_at
from .simd.memory import items_at, load, prefetch_ahead

_MOST_THREADS = 32


@inlined
def _add(total: Any, x: Any) -> Any:
    """In order, unlike a fold's."""
    return type(total)(total + type(total)(x))


@contracted
def _discount(total: Any, x: Any, discount: float) -> Any:
    return type(total)(x + discount * total)


_STEPS = STEPS | {"sum": _add, "discounted": _add}


@Kernel
def _scan_scalars(op: Scan, source: DType, result: DType, sign: int, factor: Any) -> Compiled:
    """Runs start from `carries`: one for `each`, or one for all.

    `sign` is the direction, and `factor` the dtype of the discounts if they vary.
    """
    step, discounts, varying = _STEPS[op], op == "discounted", factor is not None
    factor, running = factor or FLOAT64, np.float64 if discounts else result.type

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        carries: int, each: int, factors: int,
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
                    x = items[at + sign * t]
                    if varying:
                        discount = items_at(factors, factor)[at + sign * t]
                    total = _discount(total, x, discount) if discounts else step(total, x)
                    to[at + sign * t] = total
            elif stop - start <= longest:
                paired = (stop - start) & -2 if discounts and stop - start > SHORT else 0
                if discounts:  # the second of a pair need not wait for the first
                    for t in range(0, paired, 2):
                        a, b = at + sign * t, at + sign * (t + 1)
                        early = items_at(factors, factor)[a] if varying else discount
                        late = items_at(factors, factor)[b] if varying else discount
                        x, both = running(items[a]), running(early) * late
                        to[a] = _discount(total, x, early)
                        to[b] = total = _discount(total, _discount(x, items[b], late), both)
                for t in range(paired, stop - start):
                    x = items[at + sign * t]
                    if varying:
                        discount = items_at(factors, factor)[at + sign * t]
                    total = _discount(total, x, discount) if discounts else step(total, x)
                    to[at + sign * t] = total

    return scan


@Kernel
def _scan_items(op: Scan, source: DType, result: DType, sign: int, factor: Any) -> Compiled:
    step, discounts, varying = _STEPS[op], op == "discounted", factor is not None
    factor, read, written = factor or FLOAT64, source.itemsize, result.itemsize

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        carries: int, each: int, factors: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals = items_at(scratch, result)
        discount = 0.0 if varying else items_at(factors, FLOAT64)[0]
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for k in range(width):
                totals[k] = items_at(carries, result)[row * each * width + k]
            for i in range(stop - start):
                t = start + i if sign > 0 else stop - 1 - i
                to, at = out + t * width * written, data + t * width * read
                if sign > 0:
                    prefetch_ahead(at, width * read)
                    prefetch_ahead(to, width * written)
                for k in range(width):
                    total, x = totals[k], items_at(at, source)[k]
                    if varying:
                        discount = items_at(factors, factor)[t * width + k]
                    totals[k] = _discount(total, x, discount) if discounts else step(total, x)
                    items_at(to, result)[k] = totals[k]

    return scan


def scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: np.ndarray | float,
    reverse: bool,
) -> np.ndarray:  # fmt: skip
    if not data.size:
        return empty(data.shape, dtype)
    factors = discount if isinstance(discount, np.ndarray) else np.array(discount, FLOAT64)
    given = offsets, widened(dtype), factors, -1 if reverse else 1
    if dtype.kind in "iu" and len(data) <= piece_size(data):  # nothing can warn
        return _scan(op, data, *given)
    with np.errstate(all="ignore"):
        values = data.astype(widened(data.dtype), copy=False)
        return _scan(op, values, *given).astype(dtype, copy=False)


@cache
def _identity(op: Scan, dtype: DType) -> np.ndarray:
    if op in ("min", "max", "valid"):
        return np.array(identity_of(op, dtype), dtype)
    return np.array(1 if op == "prod" else -0.0).astype(dtype)  # only -0.0 + x is x


def _scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, factors: np.ndarray, sign: int
) -> np.ndarray:
    width, identity = data.size // len(data), _identity(op, dtype)
    variant = op, data.dtype, dtype, sign, factors.dtype if factors.ndim else None
    kernel, out = (_scan_scalars if width == 1 else _scan_items)(*variant), empty(data.shape, dtype)
    rest, scratch = ((factors,), 0) if width == 1 else ((factors, width), width)
    # Pieces cost a second pass. They make a sum more accurate; the rest only need the threads.
    longest = max(piece_size(data), 0 if op == "sum" else len(data) // _MOST_THREADS)
    start = identity if width == 1 else identity.repeat(width)
    Runs.of_rows(data, offsets, longest).call(kernel, out, data, start, 0, *rest, scratch=scratch)
    if pieces := long_rows(data, offsets, longest):
        carries = carried_in(op, data, pieces, identity, sign, factors)
        pieces.runs.call(kernel, out, data, carries, 1, *rest, scratch=scratch)
        if op in ("prod", "discounted") and dtype.kind == "f":
            for runs, carry in _spoilt(out, pieces, carries, sign):
                runs.call(kernel, out, data, carry, 1, *rest, scratch=scratch)
    return out


def _spoilt(
    out: np.ndarray, pieces: Pieces, carries: np.ndarray, sign: int
) -> Iterator[tuple[Runs, np.ndarray]]:
    """The rest of each row after a piece that did not end as foreseen, and its true carry.

    A piece's own product may overflow where the running one does not, or the reverse.
    """
    for _, own in pieces.each_row():
        starts, stops = pieces.runs.starts[own], pieces.runs.stops[own]
        ends = out[stops[:-1] - 1 if sign > 0 else starts[:0:-1]]
        agree = np.isclose(ends, carries[own][::sign][1:], 0.01, 0, equal_nan=True)
        if len(wrong := np.flatnonzero(~agree.reshape(len(ends), -1).all(1))):
            i = wrong[0]
            rest = (stops[i:], stops[-1:]) if sign > 0 else (starts, starts[-1 - i :])
            yield Runs(*rest, len(out), [slice(0, 1)]), ends[i : i + 1]
