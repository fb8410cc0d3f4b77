"""Kernels for *scans*: the running sum, product, minimum or maximum along each row.

The "valid" scan repeats the last value that is not NaN, and keeps each NaN before the first such
value. The "discounted" scan computes ``y = x + discount * previous_y``. ``kernels/__init__.py``
describes the arguments that all kernels share. These take some more:

* `sign` is 1 to scan forwards and -1 to scan backwards.
* `carries` holds the starting values: one for each run if `each` is 1, or else one for all runs.
* `factors` holds a discount of dtype `factor` for each scalar or, if `factor` is None, a single
  float64.
"""

from __future__ import annotations

from typing import Any

from ....basics.dtypes import FLOAT64, DType
from ....basics.layouts import Scan
from .constants import SHORT, identity_of
from .decorators import Compiled, contracted, inlined
from .folds import STEPS
from .runs import run_at
from .simd.memory import items_at, load, prefetch_ahead


@inlined
def _add(total: Any, x: Any) -> Any:
    """Add `x` to `total`. Unlike the additions in `folds`, these may not be reordered."""
    return type(total)(total + type(total)(x))


@contracted
def _discount(total: Any, x: Any, discount: float) -> Any:
    return type(total)(x + discount * total)


@inlined
def _total(total: Any, x: Any) -> Any:
    return total


@inlined
def _total_or_own_nan(total: Any, x: Any) -> Any:
    """Used only for the output, because in the step it would delay every later item."""
    return total if total == total else x


_STEPS = STEPS | {"sum": _add, "discounted": _add}


def _running_dtype(op: Scan, result: DType) -> DType:
    """Return the dtype of the running value. A float32 sum would drift along a long row."""
    return identity_of("sum", result).dtype if op in ("sum", "discounted") else result


def scan_scalars(op: Scan, source: DType, result: DType, sign: int, factor: Any) -> Compiled:
    """Scan each row of scalars."""
    step, discounts, varying = _STEPS[op], op == "discounted", factor is not None
    factor, running = factor or FLOAT64, _running_dtype(op, result).type
    output = _total_or_own_nan if op == "valid" else _total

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
            # A short row takes a fixed number of steps. Later rows overwrite the excess.
            if stop - start <= SHORT and low <= at + sign * (SHORT - 1) < high:
                for t in range(SHORT):
                    x = items[at + sign * t]
                    if varying:
                        discount = items_at(factors, factor)[at + sign * t]
                    total = _discount(total, x, discount) if discounts else step(total, x)
                    to[at + sign * t] = output(total, x)
            elif stop - start <= longest:
                paired = (stop - start) & -2 if discounts and stop - start > SHORT else 0
                if discounts:  # items go in pairs, whose two results are computed independently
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
                    to[at + sign * t] = output(total, x)

    return scan


def scan_items(op: Scan, source: DType, result: DType, sign: int, factor: Any) -> Compiled:
    """Scan each column of each row, keeping the running values in `scratch`."""
    step, discounts, varying = _STEPS[op], op == "discounted", factor is not None
    factor, read, written = factor or FLOAT64, source.itemsize, result.itemsize
    running, output = _running_dtype(op, result), _total_or_own_nan if op == "valid" else _total

    def scan(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        carries: int, each: int, factors: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals = items_at(scratch, running)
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
                    total = _discount(total, x, discount) if discounts else step(total, x)
                    totals[k] = total
                    items_at(to, result)[k] = output(total, x)

    return scan
