"""Launching searches for the first position of a value, a nonzero or an extreme in each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import (
    BOOL,
    INT64,
    widened,
)
from .. import numpy as numpy_backend
from ..binding import Launcher
from ..numpy.reduce import UFUNCS
from .call import Call, Compiled
from .columns import block_of, looked_up
from .folds import RowFunction
from .schedule import (
    Pieces,
    Runs,
    for_each_row,
    long_rows,
)


def _searcher(
    call: Call, differs: bool, answer: str, join: Callable[..., np.ndarray]
) -> Callable[..., np.ndarray]:
    """Return ``run(data, offsets, value)``, which finds each row's first item equal to `value`.

    If `differs`, the function finds the first unequal item instead. `answer` selects the result:
    "at" for the item's position, "some" for whether it exists, or "none" for whether it does not.
    ``join(answers, pieces, offsets)`` combines the answers for the pieces of each long row.
    """
    variant, dtype = (call.number_dtype, differs, answer), INT64 if answer == "at" else BOOL
    kernel = call.kernel("find_first.search", *variant)

    def finish(out: np.ndarray, keys: np.ndarray, offsets: Any, pieces: Pieces, *rest: Any) -> None:
        out[pieces.rows] = join(pieces.runs.results(kernel, dtype, keys, *rest), pieces, offsets)

    tiles = "find_first.search_tiles", *variant
    run = for_each_row(call, kernel, dtype, tile_kernel=tiles, finish_long_rows=finish)
    return lambda data, offsets, value: run(call.as_numbers(data), offsets, len(data), value)


def any_or_all(call: Call, op: str) -> RowFunction:
    """Return `any` or `all` for rows of scalars. It reads a row only until the answer is known."""

    def join(found: np.ndarray, pieces: Pieces, _: object) -> np.ndarray:
        return UFUNCS[op].reduceat(found, pieces.firsts)

    run = _searcher(call, op == "any", "some" if op == "any" else "none", join)
    zero = np.zeros((), call.number_dtype)
    return lambda data, offsets: run(data, offsets, zero)


def _first_of_pieces(found: np.ndarray, pieces: Pieces, offsets: np.ndarray) -> np.ndarray:
    places, ends = pieces.runs.starts + found, pieces.spread(offsets[pieces.rows + 1])
    places = np.where(places < pieces.runs.stops, places, ends)
    return np.minimum.reduceat(places, pieces.firsts) - offsets[pieces.rows]


def find(call: Call, seeks_true: bool) -> Launcher:
    """Bind `find`. If `seeks_true`, the kernel looks for any nonzero byte, since all are true."""
    run, zero = _searcher(call, seeks_true, "at", _first_of_pieces), np.zeros((), BOOL)

    def launch(data: np.ndarray, offsets: np.ndarray, value: np.ndarray) -> Any:
        if not len(data):
            return NotImplemented
        return run(data, offsets, call.as_numbers(zero if seeks_true else value))

    return launch


def _join_extremes(
    op: str, out: np.ndarray, table: np.ndarray, offsets: np.ndarray, pieces: Pieces,
    found: np.ndarray, ids: np.ndarray | None,
) -> None:  # fmt: skip
    """Write each long row's argmin or argmax to `out`, from the positions `found` in its pieces."""
    found += pieces.runs.starts.reshape(-1, *[1] * (table.ndim - 1))
    best = np.take_along_axis(table, found if ids is None else ids[found], 0)
    for row, own in pieces.each_row():
        winners = getattr(np, op)(best[own], 0, keepdims=True)
        out[row] = np.take_along_axis(found[own], winners, 0)[0] - offsets[row]


def _wide_kernel(call: Call, op: str) -> Compiled:
    block = block_of(call.width, 32)
    return call.kernel("find_first.arg_extreme_items", op[3:], call.number_dtype, block)


def arg_extremes(call: Call, op: str) -> RowFunction:
    """`op` is argmin or argmax."""
    width, variant = call.width, (op[3:], call.number_dtype)
    scalars, scratch = width == 1, 4 * width * (width > 1)
    kernel = (
        call.kernel("find_first.arg_extreme_scalars", *variant)
        if scalars
        else _wide_kernel(call, op)
    )

    def finish(out: np.ndarray, keys: np.ndarray, offsets: Any, pieces: Pieces, *rest: Any) -> None:
        found = pieces.runs.results(kernel, INT64, keys, *rest, scratch=scratch)
        _join_extremes(op, out, keys, offsets, pieces, found, None)

    tiles = "find_first.arg_extreme_tiles", *variant
    run = for_each_row(
        call, kernel, INT64, tile_kernel=tiles, finish_long_rows=finish, scratch=scratch
    )
    if scalars:
        return lambda data, offsets: run(call.as_numbers(data), offsets, len(data))
    return lambda data, offsets: run(call.as_numbers(data), offsets, None, width)


def bag_argmax(call: Call) -> Launcher | None:
    if call.dtype != widened(call.dtype):  # converting the whole table would cost too much
        return None
    kernel, scratch = _wide_kernel(call, "argmax"), 4 * call.width

    def launch(table: np.ndarray, offsets: np.ndarray, ids: np.ndarray) -> np.ndarray:
        if not len(table) or not len(ids):
            return numpy_backend.bag_argmax(table, offsets, ids)
        table, items = call.as_numbers(table), looked_up(table, offsets)
        arguments = kernel, INT64, table, ids, call.width
        out = Runs.of_rows(items, offsets).results(*arguments, scratch=scratch)
        if pieces := long_rows(items, offsets):
            found = pieces.runs.results(*arguments, scratch=scratch)
            _join_extremes("argmax", out, table, offsets, pieces, found, ids)
        return out

    return launch
