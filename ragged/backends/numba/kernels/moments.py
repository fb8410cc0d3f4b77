"""Kernels for the mean, variance and standard deviation of each row, computed in float64.

A variance reads its row twice, but the second pass reads from the cache. ``kernels/__init__.py``
describes the arguments that all kernels share. The kernels here also take these:

* `spread` selects the variance instead of the mean, and `rooted` takes its square root.
* `ddof` points to a float64 that is subtracted from the row's length in the variance's divisor.
* `pairs`, unless it is 0, receives the mean and the result of each row and column as float64, so
  that the launcher can combine the pieces of a long row. `of_tiles` ignores it.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .constants import LANES
from .decorators import Compiled
from .folds import sum_run
from .runs import run_at
from .simd.arithmetic import add, choose, divide, higher, multiply, root, subtract, total
from .simd.memory import items_at, prefetch_ahead
from .simd.tiles import TILE_FOLDS, first_items, inside, read_tile, tile_lengths
from .simd.vectors import converted, read, repeated, write

_STEP = 2 * LANES  # two vectors at a time, so that the CPU can overlap their additions


def of_scalars(spread: bool, source: DType, dtype: DType) -> Compiled:
    """Compute the statistic for each row of scalars."""

    def each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int,
    ) -> None:  # fmt: skip
        items, correction = items_at(data, source), items_at(ddof, FLOAT64)[0]
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            result = mean = sum_run(items, start, stop, 0.0) / (stop - start)
            if spread:
                squares, means, at = repeated(0.0, _STEP), repeated(mean, _STEP), start
                while stop - at > _STEP:
                    deviation = subtract(read(items, at, _STEP, means), means)
                    squares, at = add(squares, multiply(deviation, deviation)), at + _STEP
                deviation = subtract(read(items, at, stop - at, means), means)
                result = total(add(squares, multiply(deviation, deviation)))
                result /= max(stop - start - correction, 0.0)
                result = np.sqrt(result) if rooted else result
            items_at(out, dtype)[row] = result if stop > start else np.nan
            if pairs:
                items_at(pairs, FLOAT64)[2 * row] = mean
                items_at(pairs, FLOAT64)[2 * row + 1] = result

    return each


def of_tiles(spread: bool, source: DType, dtype: DType) -> Compiled:
    """Compute the statistic for short rows of scalars, eight rows at a time."""
    sum_rows = TILE_FOLDS["sum"]

    def each(
        out: int, data: int, offsets: int, left: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int,
    ) -> None:  # fmt: skip
        items, correction = items_at(data, source), items_at(ddof, FLOAT64)[0]
        for row in range(first, last, LANES):
            sizes = tile_lengths(items, offsets, row, left)
            tile, counts = read_tile(items, offsets, row, sizes, 0), converted(sizes, 0.0)
            if spread:
                # Deviations are measured from the row's first item, which allows a single pass.
                # With at most eight items, this loses at most three bits of precision.
                pivots = first_items(tile)
                tile = choose(inside(sizes), tile, pivots)
                deviation = subtract(converted(tile, 0.0), converted(pivots, 0.0))
                sums, squares = sum_rows(deviation), sum_rows(multiply(deviation, deviation))
                squares = subtract(squares, multiply(divide(sums, counts), sums))
                result = divide(squares, higher(subtract(counts, correction), 0.0))
                result = root(result) if rooted else result
            else:
                result = divide(sum_rows(converted(tile, 0.0)), counts)
            write(items_at(out, dtype), row, LANES, result)

    return each


def of_items(spread: bool, source: DType, dtype: DType) -> Compiled:
    """Compute the statistic for each column of each row."""
    size = source.itemsize

    def each(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        ddof: int, rooted: int, pairs: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        means, squares = items_at(scratch, FLOAT64), items_at(scratch + 8 * width, FLOAT64)
        item, correction = width * size, items_at(ddof, FLOAT64)[0]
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
                    deviation = items_at(data + t * item, source)[k] - means[k]
                    squares[k] += deviation * deviation
            for k in range(width):
                result, at = means[k], row * width + k
                if spread and stop > start:
                    result = squares[k] / max(stop - start - correction, 0.0)
                items_at(out, dtype)[at] = np.sqrt(result) if rooted else result
                if pairs:
                    items_at(pairs, FLOAT64)[2 * at] = means[k]
                    items_at(pairs, FLOAT64)[2 * at + 1] = result

    return each
