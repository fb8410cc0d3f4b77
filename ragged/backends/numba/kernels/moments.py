"""Means and variances in Numba, in float64. A row is read twice, but from the cache."""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .constants import LANES
from .decorators import Compiled
from .folds import sum_run
from .runs import run_at
from .simd.arithmetic import add, choose, divide, higher, multiply, root, subtract, total
from .simd.memory import items_at, prefetch_ahead
from .simd.tiles import DOWN, first_items, inside, measure, read_tile
from .simd.vectors import converted, read, repeated, write

_STEP = 2 * LANES  # so that one addition need not wait for the last


def of_scalars(spread: bool, source: DType, dtype: DType) -> Compiled:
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


def of_tiles(spread: bool, source: DType, dtype: DType) -> Compiled:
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


def of_items(spread: bool, source: DType, dtype: DType) -> Compiled:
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
