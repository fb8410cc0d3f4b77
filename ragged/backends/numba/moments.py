"""Means and variances in Numba, in float64. A row is read twice, but from the cache."""

from __future__ import annotations

from functools import partial

import numpy as np

from ...basics.dtypes import FLOAT64, DType, widened
from .compiling import Compiled, Kernel
from .folds import sum_run
from .schedule import long_rows, run_at
from .simd.arithmetic import add, choose, divide, higher, multiply, root, subtract, total
from .simd.memory import items_at, prefetch_ahead
from .simd.tiles import DOWN, first_items, for_each_row, inside, measure, read_tile
from .simd.vectors import LANES, converted, read, repeated, write

_STEP = 2 * LANES  # so that one addition need not wait for the last


def moments(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, ddof: float
) -> np.ndarray:
    """`op` is mean, var or std, and `data` is not empty."""
    data, width = data.astype(widened(data.dtype), copy=False), data.size // len(data)
    variant, scratch = (op != "mean", data.dtype, widened(dtype)), 2 * width * (width > 1)
    kernel, lost = (_of_scalars if width == 1 else _of_items)(*variant), np.array(ddof, FLOAT64)
    given = variant[2], data, offsets, lost, op == "std", 0, width
    out = for_each_row(kernel, partial(_of_tiles, *variant), *given, scratch=scratch)
    if pieces := long_rows(data, offsets):
        runs, column = pieces.runs, (-1, *[1] * (data.ndim - 1))
        pairs = np.empty((len(runs.stops), *data.shape[1:], 2))
        runs.results(kernel, variant[2], data, np.zeros(1), False, pairs, width, scratch=scratch)
        means, variances = pairs[..., 0], pairs[..., 1]
        sizes = (runs.stops - runs.starts).reshape(column)
        lengths = np.add.reduceat(sizes, pieces.firsts)
        result = np.add.reduceat(sizes * means, pieces.firsts) / lengths
        if op != "mean":
            squares = sizes * (variances + np.square(means - pieces.spread(result)))
            result = np.add.reduceat(squares, pieces.firsts) / np.maximum(lengths - ddof, 0)
        out[pieces.rows] = np.sqrt(result) if op == "std" else result
    return out.astype(dtype, copy=False)


@Kernel
def _of_scalars(spread: bool, source: DType, dtype: DType) -> Compiled:
    """`pairs`, unless it is 0, gets each mean and result unrounded."""

    def each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int,
    ) -> None:  # fmt: skip
        items, lost = items_at(data, source), items_at(ddof, FLOAT64)[0]
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            result = mean = sum_run(items, start, stop, 0.0) / (stop - start)
            if spread:
                squares, means, at = repeated(0.0, _STEP), repeated(mean, _STEP), start
                while stop - at > _STEP:
                    apart = subtract(read(items, at, _STEP, means), means)
                    squares, at = add(squares, multiply(apart, apart)), at + _STEP
                apart = subtract(read(items, at, stop - at, means), means)
                result = total(add(squares, multiply(apart, apart)))
                result /= max(stop - start - lost, 0.0)
                result = np.sqrt(result) if rooted else result
            items_at(out, dtype)[row] = result if stop > start else np.nan
            if pairs:
                items_at(pairs, FLOAT64)[2 * row] = mean
                items_at(pairs, FLOAT64)[2 * row + 1] = result

    return each


@Kernel
def _of_tiles(spread: bool, source: DType, dtype: DType) -> Compiled:
    sum_down = DOWN["sum"]

    def each(
        out: int, data: int, offsets: int, left: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int,
    ) -> None:  # fmt: skip
        items, lost = items_at(data, source), items_at(ddof, FLOAT64)[0]
        for row in range(first, last, LANES):
            sizes = measure(items, offsets, row, left)
            tile, counts = read_tile(items, offsets, row, sizes, 0), converted(sizes, 0.0)
            if spread:  # about one of so few items, a single pass loses three bits at most
                pivots = first_items(tile)
                tile = choose(inside(sizes), tile, pivots)
                apart = subtract(converted(tile, 0.0), converted(pivots, 0.0))
                sums, squares = sum_down(apart), sum_down(multiply(apart, apart))
                squares = subtract(squares, multiply(divide(sums, counts), sums))
                result = divide(squares, higher(subtract(counts, lost), 0.0))
                result = root(result) if rooted else result
            else:
                result = divide(sum_down(converted(tile, 0.0)), counts)
            write(items_at(out, dtype), row, LANES, result)

    return each


@Kernel
def _of_items(spread: bool, source: DType, dtype: DType) -> Compiled:
    size = source.itemsize

    def each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        means, squares = items_at(scratch, FLOAT64), items_at(scratch + 8 * width, FLOAT64)
        item, lost = width * size, items_at(ddof, FLOAT64)[0]
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for k in range(width):
                means[k] = squares[k] = 0.0
            for t in range(start, stop):
                prefetch_ahead(data + t * item, item)
                for k in range(width):
                    means[k] += items_at(data + t * item, source)[k]
            for k in range(width):
                means[k] /= stop - start
            for t in range(start, stop if spread else start):
                for k in range(width):
                    apart = items_at(data + t * item, source)[k] - means[k]
                    squares[k] += apart * apart
            for k in range(width):
                result, at = means[k], row * width + k
                if spread and stop > start:
                    result = squares[k] / max(stop - start - lost, 0.0)
                items_at(out, dtype)[at] = np.sqrt(result) if rooted else result
                if pairs:
                    items_at(pairs, FLOAT64)[2 * at] = means[k]
                    items_at(pairs, FLOAT64)[2 * at + 1] = result

    return each
