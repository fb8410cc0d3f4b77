"""Kernels that *fold* (reduce) each row to its sum, product, minimum or maximum.

There are also the folds "any" and "all", and "valid" and "first_valid", which give the last and the
first value that is not NaN. `op` names the fold. ``kernels/__init__.py`` describes the arguments
that kernels share.
"""

from __future__ import annotations

from typing import Any

from ....basics.dtypes import DType
from .columns import CHUNK, prefetch_in_order
from .constants import LANES, identity_of, lanes_for
from .decorators import Compiled, in_any_order, inlined
from .runs import run_at
from .simd import arithmetic
from .simd.memory import items_at, prefetch_ahead, prefetch_beyond
from .simd.tiles import TILE_FOLDS, read_tile, tile_lengths
from .simd.vectors import address, converted, lanes, read, repeated, write


@in_any_order
def _add(total: Any, x: Any) -> Any:
    return type(total)(total + type(total)(x))


@inlined
def _multiply(total: Any, x: Any) -> Any:
    return type(total)(total * type(total)(x))


@inlined
def _lesser(total: Any, x: Any) -> Any:
    return x if (x < total) | (x != x) else total


@inlined
def _greater(total: Any, x: Any) -> Any:
    return x if (x > total) | (x != x) else total


@inlined
def _any(total: Any, x: Any) -> Any:
    return type(total)(total | (x != 0))


@inlined
def _all(total: Any, x: Any) -> Any:
    return type(total)(total & (x != 0))


@inlined
def _valid(total: Any, x: Any) -> Any:
    return x if x == x else total


@inlined
def _first_valid(total: Any, x: Any) -> Any:
    return total if total == total else x


# Each function combines a running total with one more scalar.
STEPS = {
    "sum": _add, "prod": _multiply, "min": _lesser, "max": _greater, "any": _any, "all": _all,
    "valid": _valid, "first_valid": _first_valid,
}  # fmt: skip


def _run_folder(name: str, combine: Any, across_lanes: Any) -> Any:
    """Make a function that folds a range of scalars with SIMD vectors.

    `combine` merges two vectors, and `across_lanes` reduces one vector to a scalar.
    """

    def fold_run(items: Any, start: int, stop: int, identity: Any) -> Any:
        """Return the fold of ``items[start:stop]``, in the type of `identity`."""
        step = lanes(identity)
        if stop - start <= step:
            return across_lanes(read(items, start, stop - start, identity))
        folded, at = read(items, start, 0, identity), start
        while True:
            prefetch_beyond(address(items, at))
            if stop - at <= 2 * step:
                break
            first, second = read(items, at, step, identity), read(items, at + step, step, identity)
            folded = combine(folded, combine(first, second))
            at += 2 * step
        first = read(items, at, stop - at, identity)
        second = read(items, at + step, max(stop - at - step, 0), identity)
        return across_lanes(combine(folded, combine(first, second)))

    return inlined(fold_run)


def _in_order(name: str) -> Any:
    """Make a function that folds a range of scalars one at a time, in order."""
    combine = STEPS[name]

    def fold_run(items: Any, start: int, stop: int, total: Any) -> Any:
        for t in range(start, stop):
            total = combine(total, items[t])
        return total

    return inlined(fold_run)


sum_run = _run_folder("_sum", arithmetic.add, arithmetic.total)
max_run = _run_folder("_max", arithmetic.maximum, arithmetic.greatest)
min_run = _run_folder("_min", arithmetic.minimum, arithmetic.least)
# Products are taken in order, because one lane's product could overflow when the row's does not.
RUNS = {name: _in_order(name) for name in ("prod", "valid", "first_valid")}
RUNS |= {"sum": sum_run, "min": min_run, "max": max_run}


def fold_scalars(op: str, source: DType, result: DType) -> Compiled:
    """Fold each row of scalars."""
    fold_run, identity = RUNS[op], identity_of(op, result)

    def fold_each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int
    ) -> None:
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            items_at(out, result)[row] = fold_run(items_at(data, source), start, stop, identity)

    return fold_each


def fold_tiles(op: str, source: DType, result: DType) -> Compiled:
    """Fold short rows of scalars, eight rows at a time."""
    fold_rows, identity, neutral = TILE_FOLDS[op], identity_of(op, result), identity_of(op, source)

    def fold_each(out: int, data: int, offsets: int, left: int, first: int, last: int) -> None:
        items = items_at(data, source)
        for row in range(first, last, LANES):
            tile = read_tile(items, offsets, row, tile_lengths(items, offsets, row, left), neutral)
            write(items_at(out, result), row, LANES, fold_rows(converted(tile, identity)))

    return fold_each


def fold_items(op: str, source: DType, result: DType) -> Compiled:
    """Fold each column of each row, keeping the running totals in `scratch`."""
    combine, identity, size = STEPS[op], identity_of(op, result), source.itemsize
    working = identity.dtype

    def fold_each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals = items_at(scratch, working)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for k in range(width):
                totals[k] = identity
            for t in range(start, stop):
                at = data + t * width * size
                prefetch_ahead(at, width * size)
                for k in range(width):
                    totals[k] = combine(totals[k], items_at(at, source)[k])
            for k in range(width):
                items_at(out, result)[row * width + k] = totals[k]

    return fold_each


def extremes_of_items(op: str, dtype: DType, block: int) -> Compiled:
    """Find the minimum or maximum of each column of each row, `block` columns at a time.

    The running result is kept in `out`. The last block may overlap the one before, which is
    harmless because min and max are idempotent.
    """
    combine, identity, n = arithmetic.COMBINE[op], identity_of(op, dtype), lanes_for(block)
    size = dtype.itemsize

    def fold_each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        width: int, scratch: int,
    ) -> None:  # fmt: skip
        to, items, worst = items_at(out, dtype), items_at(data, dtype), repeated(identity, n)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for low in range(start, max(stop, start + 1), CHUNK):
                coming = data + (low + CHUNK) * width * size
                for slot in range(0, width, block):
                    k = min(slot, width - block)
                    best = read(to, row * width + k, block, worst) if low > start else worst
                    for t in range(low, min(low + CHUNK, stop)):
                        coming = prefetch_in_order(coming, block * size)
                        best = combine(best, read(items, t * width + k, block, worst))
                    write(to, row * width + k, block, best)

    return fold_each
