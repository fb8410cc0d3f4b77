"""Sums, products, minima and maxima of rows, in Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import BOOL, FLOAT64, DType
from .. import threads
from ..host_memory import empty
from ..numpy.reduce import UFUNCS, Steps
from . import vectors
from .compiling import Compiled, Kernel, in_any_order, inlined
from .raw import items_at, load, prefetch_ahead, prefetch_next_block
from .schedule import Pieces, long_rows, row_shares
from .vectors import lanes, read


@in_any_order
def _add(total: Any, x: Any) -> Any:
    return total + x


@inlined
def _multiply(total: Any, x: Any) -> Any:
    return total * x


@inlined
def _lesser(total: Any, x: Any) -> Any:
    return x if (x < total) | (x != x) else total


@inlined
def _greater(total: Any, x: Any) -> Any:
    return x if (x > total) | (x != x) else total


def _run_folder(name: str, combine: Any, across_lanes: Any) -> Any:
    def fold_run(items: Any, start: int, stop: int, identity: Any) -> Any:
        """The fold of ``items[start:stop]``, in the type of `identity`."""
        step = lanes(identity)
        if stop - start <= step:
            return across_lanes(read(items, start, stop - start, identity))
        folded, at = read(items, start, 0, identity), start
        while True:
            prefetch_next_block(vectors.address(items, at))
            if stop - at <= 2 * step:
                break
            first, second = read(items, at, step, identity), read(items, at + step, step, identity)
            folded = combine(folded, combine(first, second))
            at += 2 * step
        first = read(items, at, stop - at, identity)
        second = read(items, at + step, max(stop - at - step, 0), identity)
        return across_lanes(combine(folded, combine(first, second)))

    fold_run.__qualname__ += name  # the symbols of cached code must differ
    return inlined(fold_run)


@inlined
def _multiply_run(items: Any, start: int, stop: int, total: Any) -> Any:
    """In order, as a lane's own product may overflow where the row's does not."""
    for t in range(start, stop):
        total = type(total)(total * type(total)(items[t]))
    return total


sum_run = _run_folder("_sum", vectors.add, vectors.total)
max_run = _run_folder("_max", vectors.maximum, vectors.greatest)
_min_run = _run_folder("_min", vectors.minimum, vectors.least)
_RUNS = {"sum": sum_run, "prod": _multiply_run, "min": _min_run, "max": max_run}
_STEPS = {"sum": _add, "prod": _multiply, "min": _lesser, "max": _greater}


@Kernel
def _fold_scalars(op: str, source: DType, result: DType) -> Compiled:
    fold_run, identity = _RUNS[op], identity_of(op, result)

    def fold_each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int
    ) -> None:
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            stop = stop if stop - start <= longest else start
            items_at(out, result)[row] = fold_run(items_at(data, source), start, stop, identity)

    return fold_each


@Kernel
def _fold_items(op: str, source: DType, result: DType) -> Compiled:
    combine, identity, size = _STEPS[op], identity_of(op, result), source.itemsize
    working, widen = identity.dtype, identity.dtype.type

    def fold_each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        width: int, scratch: int,
    ) -> None:  # fmt: skip
        totals = items_at(scratch, working)
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            for k in range(width):
                totals[k] = identity
            for t in range(start, stop if stop - start <= longest else start):
                at = data + t * width * size
                prefetch_ahead(at, width * size)
                for k in range(width):
                    totals[k] = combine(totals[k], widen(items_at(at, source)[k]))
            for k in range(width):
                items_at(out, result)[row * width + k] = totals[k]

    return fold_each


@Kernel
def _count_flags(op: str, result: DType) -> Compiled:
    """Eight at a time, in a word, as few CPUs can mask a vector of bytes."""
    ones, sevens, word = np.uint64(0x0101010101010101), np.uint64(0x7F7F7F7F7F7F7F7F), np.uint64
    is_sum, is_all, byte = op == "sum", op == "min", np.dtype(np.uint8)

    def count(out: int, data: int, size: int, offsets: int, first: int, last: int) -> None:
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            found, at = 0, start
            while at + 8 <= size:
                x = word(load(data + at, 0))
                x = ((((x & sevens) + sevens) | x) >> word(7)) & ones  # any byte but 0 is true
                left = word(4 * min(stop - at, 8))
                x &= ((word(1) << left) << left) - word(1)
                found, at = found + int(np.int64((x * ones) >> word(56))), at + 8
                if at >= stop:
                    break
            for t in range(at, stop):
                found += items_at(data, byte)[t] != 0
            if is_sum:
                items_at(out, result)[row] = found
            else:
                items_at(out, result)[row] = found == stop - start if is_all else found > 0

    return count


def identity_of(op: str, dtype: DType) -> Any:
    """Its type is the accumulator's: float64 for sums, which beats summing float32 pairwise."""
    if op in ("sum", "prod"):
        return (FLOAT64 if op == "sum" and dtype.kind == "f" else dtype).type(op == "prod")
    if dtype.kind == "b":
        return np.uint8(op == "min")
    if dtype.kind == "f":
        return dtype.type(np.inf if op == "min" else -np.inf)
    return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)


def _fold_runs(
    op: str, data: np.ndarray, runs: tuple[np.ndarray, np.ndarray], dtype: DType, longest: int,
    parts: list[slice],
) -> np.ndarray:  # fmt: skip
    """`runs` are starts and stops. Those over `longest` count as empty."""
    width = data.size // len(data)
    kernel = (_fold_scalars if width == 1 else _fold_items)(op, data.dtype, dtype)
    out = empty((len(runs[1]), *data.shape[1:]), dtype)

    def fold_part(part: slice) -> None:
        scratch = () if width == 1 else (width, np.empty(width))
        kernel(out, data, *runs, longest, part.start, part.stop, *scratch)

    threads.run_kernel(fold_part, parts)
    return out


def fold_pieces(op: str, data: np.ndarray, pieces: Pieces, dtype: DType) -> np.ndarray:
    runs = pieces.starts, pieces.stops
    return _fold_runs(op, data, runs, dtype, pieces.longest, pieces.shares(data))


def fold_rows(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, longest: int
) -> np.ndarray:
    return _fold_runs(op, data, (offsets, offsets[1:]), dtype, longest, row_shares(data, offsets))


def fold(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
    if not data.size:
        return Steps().fold(op, data, offsets, dtype)
    if data.dtype == BOOL and data.ndim == 1 and op != "prod":
        out, count = empty((len(offsets) - 1,), dtype), _count_flags(op, dtype)
        parts = row_shares(data, offsets)
        threads.run_kernel(lambda p: count(out, data, len(data), offsets, p.start, p.stop), parts)
        return out
    pieces = long_rows(data, offsets)
    out = fold_rows(op, data, offsets, dtype, pieces.longest)
    if len(pieces.rows):
        folded = fold_pieces(op, data, pieces, dtype)
        out[pieces.rows] = UFUNCS[op].reduceat(folded, pieces.firsts)
    return out
