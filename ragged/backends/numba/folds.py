"""Launchers that *fold* (reduce) each row: sums, products, extremes, means and variances."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.dtypes import (
    FLOAT64,
    DType,
)
from ..numpy.reduce import UFUNCS
from .call import Call, Compiled
from .columns import block_of
from .schedule import (
    Pieces,
    Runs,
    for_each_row,
)

TILED_FOLDS = ("sum", "min", "max")  # these have a kernel for eight short rows at once

RowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of ``(data, offsets)``, where `data` must have at least one item."""


def _fold_kernel(call: Call, op: str, dtype: DType) -> tuple[Compiled, tuple[int, ...]]:
    """Return the kernel and its extra arguments: ``()`` for scalars, and otherwise ``(width,)``.

    A kernel that takes `width` also needs that many scratch elements.
    """
    if call.width == 1:
        return call.kernel("folds.fold_scalars", op, call.dtype, dtype), ()
    if op in ("min", "max") and dtype.kind != "b":
        block = block_of(call.width, 32)
        return call.kernel("folds.extremes_of_items", op, dtype, block), (call.width,)
    return call.kernel("folds.fold_items", op, call.dtype, dtype), (call.width,)


def fold_runs(call: Call, op: str, dtype: DType) -> Callable[[np.ndarray, Runs], np.ndarray]:
    kernel, width = _fold_kernel(call, op, dtype)
    return lambda data, runs: runs.results(kernel, dtype, data, *width, scratch=sum(width))


def fold_rows(call: Call, op: str, dtype: DType) -> RowFunction:
    """Return a function that reduces each row with `op`. The items must not be half floats."""
    (kernel, width), of_pieces = _fold_kernel(call, op, dtype), fold_runs(call, op, dtype)

    def finish(out: np.ndarray, data: np.ndarray, _: object, pieces: Pieces, *__: object) -> None:
        out[pieces.rows] = UFUNCS[op].reduceat(of_pieces(data, pieces.runs), pieces.firsts)

    tiles = ("folds.fold_tiles", op, call.dtype, dtype) if op in TILED_FOLDS else None
    run = for_each_row(
        call, kernel, dtype, tile_kernel=tiles, finish_long_rows=finish, scratch=sum(width)
    )
    return (lambda data, offsets: run(data, offsets, *width)) if width else run


def moments(call: Call, op: str, dtype: DType) -> Callable[..., np.ndarray]:
    """Return ``run(data, offsets, ddof)``, which finds each row's mean, var or std in float64."""
    width, variant = call.width, (op != "mean", call.dtype, dtype)
    kernel = call.kernel("moments.of_scalars" if width == 1 else "moments.of_items", *variant)
    scratch, column = 2 * width * (width > 1), (-1, *[1] * len(call.item_shape))

    def finish(
        out: np.ndarray, data: np.ndarray, _: object, pieces: Pieces, ddof: np.ndarray, *__: object
    ) -> None:
        runs = pieces.runs
        pairs = np.empty((len(runs.stops), *call.item_shape, 2))
        runs.results(kernel, dtype, data, np.zeros(1), False, pairs, width, scratch=scratch)
        means, variances = pairs[..., 0], pairs[..., 1]
        sizes = (runs.stops - runs.starts).reshape(column)
        lengths = np.add.reduceat(sizes, pieces.firsts)
        result = np.add.reduceat(sizes * means, pieces.firsts) / lengths
        if op != "mean":
            squares = sizes * (variances + np.square(means - pieces.spread(result)))
            result = np.add.reduceat(squares, pieces.firsts) / np.maximum(lengths - ddof, 0)
        out[pieces.rows] = np.sqrt(result) if op == "std" else result

    tiles = "moments.of_tiles", *variant
    run = for_each_row(
        call, kernel, dtype, tile_kernel=tiles, finish_long_rows=finish, scratch=scratch
    )
    return lambda data, offsets, ddof: run(
        data, offsets, np.array(ddof, FLOAT64), op == "std", None, width
    )
