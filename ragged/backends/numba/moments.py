"""Means and variances in Numba, in float64. A row is read twice, but from the cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, DType, widened
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel
from .folds import sum_run
from .raw import items_at, load, prefetch_ahead
from .schedule import long_rows, row_shares
from .vectors import add, lanes, multiply_floats, read, total


def moments(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, ddof: float
) -> np.ndarray:
    """`op` is mean, var or std, and `data` is not empty."""
    data, width = data.astype(widened(data.dtype), copy=False), data.size // len(data)
    pieces = long_rows(data, offsets)

    def measure(op: str, runs: Any, parts: list[slice], dtype: DType, ddof: float) -> np.ndarray:
        kernel = (_of_scalars if width == 1 else _of_items)(op != "mean", data.dtype, dtype)
        out = empty((len(runs[1]), *data.shape[1:]), dtype)
        given = (out, data, *runs, pieces.longest, np.array(ddof, FLOAT64), op == "std", width)
        threads.run_kernel(lambda p: kernel(*given, np.empty(2 * width), p.start, p.stop), parts)
        return out

    out = measure(op, (offsets, offsets[1:]), row_shares(data, offsets), widened(dtype), ddof)
    if len(pieces.rows):
        runs, parts = (pieces.starts, pieces.stops), pieces.shares(data)
        sizes = (pieces.stops - pieces.starts).reshape(-1, *[1] * (data.ndim - 1))
        lengths, means = (
            np.add.reduceat(sizes, pieces.firsts),
            measure("mean", runs, parts, FLOAT64, 0),
        )
        result = np.add.reduceat(sizes * means, pieces.firsts) / lengths
        if op != "mean":
            apart = means - result.repeat(np.diff(pieces.firsts, append=len(means)), 0)
            squares = sizes * (measure("var", runs, parts, FLOAT64, 0) + apart * apart)
            result = np.add.reduceat(squares, pieces.firsts) / np.maximum(lengths - ddof, 0)
        out[pieces.rows] = np.sqrt(result) if op == "std" else result
    return out.astype(dtype, copy=False)


@Kernel
def _of_scalars(spread: bool, source: DType, dtype: DType) -> Compiled:
    def measure(
        out: int, data: int, starts: int, stops: int, longest: int, ddof: int, root: int,
        width: int, scratch: int, first: int, last: int,
    ) -> None:  # fmt: skip
        items, lost, n = items_at(data, source), items_at(ddof, FLOAT64)[0], lanes(0.0)
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            stop = stop if stop - start <= longest else start
            result = sum_run(items, start, stop, 0.0) / (stop - start)
            if spread:
                squares, at = read(items, 0, 0, 0.0), start
                while at < stop:  # lanes past the row's end hold the mean, and add nothing
                    apart = add(read(items, at, stop - at, result), -result)
                    squares, at = add(squares, multiply_floats(apart, apart)), at + n
                result = total(squares) / max(stop - start - lost, 0.0)
                result = np.sqrt(result) if root else result
            items_at(out, dtype)[row] = result if stop > start else np.nan

    return measure


@Kernel
def _of_items(spread: bool, source: DType, dtype: DType) -> Compiled:
    size = source.itemsize

    def measure(
        out: int, data: int, starts: int, stops: int, longest: int, ddof: int, root: int,
        width: int, scratch: int, first: int, last: int,
    ) -> None:  # fmt: skip
        means, squares = items_at(scratch, FLOAT64), items_at(scratch + 8 * width, FLOAT64)
        item, lost = width * size, items_at(ddof, FLOAT64)[0]
        for row in range(first, last):
            start, stop = load(starts, row), load(stops, row)
            stop = stop if stop - start <= longest else start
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
                result = means[k]
                if spread and stop > start:
                    result = squares[k] / max(stop - start - lost, 0.0)
                items_at(out, dtype)[row * width + k] = np.sqrt(result) if root else result

    return measure
