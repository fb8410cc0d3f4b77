"""Moving items within their rows: reverse, shifts, windows, and the first and last item."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.layouts import Cut, Grid
from ..core.level import Level
from ..core.nested import Nested, level_of
from ..primitives import Buffer, transfer
from .fills import as_fill
from .inputs import clip, per_row_count, whole_number
from .selection import select_rows

_EMPTY_SUB_ROW = np.array(-1, np.int64)
_FIRST, _LAST = Cut(1), Cut(1, keep_end=True)


def _movable(x: Nested, k: int) -> tuple[Buffer, Buffer]:
    """What moves on level `k`, and its offsets. Sub-rows move as their indices."""
    level, device = x.levels[k], x.data.device
    innermost = k == len(x.levels) - 1
    return x.data if innermost else primitives.arange(level.total, device), level.on(device)


def _fill(x: Nested, k: int, fill: Any) -> np.ndarray:
    if k == len(x.levels) - 1:
        return as_fill(fill, x.data.dtype, x.data.shape[1:])
    if type(fill) is not int or fill:
        raise ValueError(
            f"On an outer ragged axis the fill is an empty sub-row, and cannot be {fill!r}."
        )
    return _EMPTY_SUB_ROW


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
    k, device = level_of(x, axis, "shift_left" if left else "shift_right"), x.data.device
    by = per_row_count(n, "n", x.levels[k].count, device)
    by = by if left else -by
    by = by if isinstance(by, int) else transfer(by, device)
    rest = _fill(x, k, fill)
    return _result(x, k, primitives.shift(*_movable(x, k), by, rest), x.levels[: k + 1])


def end_item(x: Nested, fill: Any, axis: int | None, last: bool) -> Nested:
    k = level_of(x, axis, "last_valid" if last else "first_valid")
    rest, one_step = _fill(x, k, fill), Grid(x.levels[k].count, 1, time_major=True)
    ends = primitives.pad(*_movable(x, k), one_step, rest, _LAST if last else _FIRST)
    return _result(x, k, ends[0], x.levels[:k])


def windows(x: Nested, size: int, start: int, fill: Any, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "windows"), whole_number(size, "size")
    start, rest = clip(whole_number(start, "start", -np.inf)), _fill(x, k, fill)
    moved = primitives.windows(*_movable(x, k), size, start, rest)
    if k == len(x.levels) - 1:
        return Nested(moved, x.levels)
    # A fixed axis cannot come before a ragged one, so there the windows are a level.
    each = Level.uniform(len(moved), size, moved.device)
    return _result(x, k, moved.reshape(moved.size), (*x.levels[: k + 1], each))
