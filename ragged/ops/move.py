"""Moving items within their rows: reverse, shifts, windows, and the first and last item."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives
from ..basics.layouts import HUGE, Cut, Grid
from ..core.level import Level
from ..core.nested import Nested, level_of
from ..primitives import CPU, Buffer, transfer
from .fills import as_fill, fill_values, is_variable, require_empty_fill, with_fill
from .indexing.selection import select_rows, spread
from .inputs import clip, per_row_count, whole_number

_EMPTY_SUB_ROW = np.array(-1, np.int64)
_TRUE, _FALSE, _ONE = np.array(True), np.array(False), np.array(1, np.int64)
_FIRST, _LAST = Cut(1), Cut(1, keep_end=True)


def _movable(x: Nested, k: int) -> tuple[Buffer, Buffer]:
    """What moves on level `k`, and its offsets. Sub-rows move as their indices."""
    level, device = x.levels[k], x.data.device
    innermost = k == len(x.levels) - 1
    return x.data if innermost else primitives.arange(level.total, device), level.on(device)


def _moved(
    x: Nested, k: int, fill: Any, move: Callable[[Buffer, Buffer, np.ndarray], Buffer], each: bool
) -> Buffer:
    """``move(items, offsets, fill)``, with an entry for `each` item, or else each row."""
    items, offsets = _movable(x, k)
    if k < len(x.levels) - 1:
        require_empty_fill(fill)
        return move(items, offsets, _EMPTY_SUB_ROW)
    if not is_variable(fill, items):
        return move(items, offsets, as_fill(fill, items.dtype, items.shape[1:]))
    level, values = x.levels[k], fill_values(fill, items, x.levels[k].count)
    kept = move(primitives.full(items.shape[:1], _TRUE, items.device), offsets, _FALSE)
    if values.ndim == items.ndim:
        values = spread(values, level) if each else values
        values = values.reshape((*values.shape[:1], *[1] * (kept.ndim - 1), *values.shape[1:]))
    return with_fill(kept, move(items, offsets, np.zeros((), items.dtype)), values)


def _result(
    x: Nested, k: int, moved: Buffer, levels: tuple[Level, ...], permutation: bool = False
) -> Nested:
    if k == len(x.levels) - 1:
        return Nested(moved, levels)
    return select_rows(x.inside(k), moved, True, permutation).under(levels).apply(x.data)


def reverse(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "reverse")
    return _result(x, k, primitives.reverse(*_movable(x, k)), x.levels[: k + 1], permutation=True)


def shift(x: Nested, n: Any, fill: Any, axis: int | None, left: bool) -> Nested:
    data = x.data
    # The usual call. Small batches would spend a third of their time on the general way.
    if axis is None and type(n) is type(fill) is int and 0 <= n <= HUGE:
        offsets, value = x.levels[-1].on(data.device), as_fill(fill, data.dtype)
        return Nested(primitives.shift(data, offsets, n if left else -n, value), x.levels)
    k = level_of(x, axis, "shift_left" if left else "shift_right")
    by = per_row_count(n, "n", x.levels[k].count, data.device)
    by = by if left else -by
    by = by if isinstance(by, int) else transfer(by, data.device)
    moved = _moved(
        x, k, fill, lambda items, rows, rest: primitives.shift(items, rows, by, rest), True
    )
    return _result(x, k, moved, x.levels[: k + 1])


def end_item(x: Nested, fill: Any, axis: int | None, last: bool) -> Nested:
    level, data = x.levels[-1], x.data
    if axis is None and type(fill) is int and data.device == CPU and level.is_known_full():
        if fill:
            as_fill(fill, data.dtype)  # it is not needed, but must still fit
        offsets = level.on(CPU)
        places = offsets[1:] - _ONE if last else offsets[:-1]
        return Nested(primitives.gather(data, places, True), x.levels[:-1])
    k = level_of(x, axis, "last_valid" if last else "first_valid")
    one_step, cut = Grid(x.levels[k].count, 1, time_major=True), _LAST if last else _FIRST

    def ends(items: Buffer, offsets: Buffer, rest: np.ndarray) -> Buffer:
        padded = primitives.pad(items, offsets, one_step, rest, cut)
        return padded.reshape((one_step.rows, *items.shape[1:]))

    return _result(x, k, _moved(x, k, fill, ends, False), x.levels[:k])


def windows(x: Nested, size: int, start: int, fill: Any, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "windows"), whole_number(size, "size")
    start = clip(whole_number(start, "start", -np.inf))

    def around(data: Buffer, offsets: Buffer, rest: np.ndarray) -> Buffer:
        return primitives.windows(data, offsets, size, start, rest)

    moved = _moved(x, k, fill, around, True)
    if k == len(x.levels) - 1:
        return Nested(moved, x.levels)
    # A fixed axis cannot come before a ragged one, so there the windows are a level.
    each = Level.uniform(len(moved), size, moved.device)
    return _result(x, k, moved.reshape(moved.size), (*x.levels[: k + 1], each))
