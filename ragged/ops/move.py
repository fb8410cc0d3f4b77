"""Moving items within their rows: reverse, shifts, and the first and last item."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import arange, transfer
from ..backends.rows import LAST, START, Buffer, First, grid
from .fills import as_fill
from .inputs import per_row_count
from .nested import Nested, level_of
from .take import empty_items, remap, take_rows

_EMPTY_SUB_ROW = np.array(-1, np.int64)


def movable(x: Nested, k: int, fill: Any) -> tuple[Buffer, np.ndarray]:
    """What moves on level `k`, and its fill. Sub-rows move as their indices."""
    if k == len(x.levels) - 1:
        return x.data, as_fill(fill, x.data.dtype, x.data.shape[1:])
    if type(fill) is not int or fill:
        raise ValueError(
            f"On an outer ragged axis the fill is an empty sub-row, and cannot be {fill!r}."
        )
    return arange(x.levels[k].total, x.data.device), _EMPTY_SUB_ROW


def _result(x: Nested, k: int, moved: Buffer, levels: Any, permutation: bool = False) -> Nested:
    if k == len(x.levels) - 1:
        return Nested(moved, levels)
    return take_rows(x.inside(k), moved, True, permutation).under(levels)


def reverse(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "reverse")
    level = x.levels[k]
    # As `movable`, without making a fill that is never used.
    items = x.data if k == len(x.levels) - 1 else arange(level.total, x.data.device)
    out = empty_items(level.total, items)
    remap(level.rows(out), level.rows(items), LAST, -1)
    return _result(x, k, out, x.levels[: k + 1], permutation=True)


def shift(x: Nested, n: Any, fill: Any, axis: int | None, left: bool) -> Nested:
    k = level_of(x, axis, "shift_left" if left else "shift_right")
    level, device = x.levels[k], x.data.device
    n = per_row_count(n, "n", level.count, device)
    n = n if left else -n
    first = First(0, n) if type(n) is int else First(per_row=transfer(n, device))
    items, rest = movable(x, k, fill)
    out = empty_items(level.total, items)
    remap(level.rows(out), level.rows(items), first, 1, rest)
    return _result(x, k, out, x.levels[: k + 1])


def end_item(x: Nested, fill: Any, axis: int | None, last: bool) -> Nested:
    k = level_of(x, axis, "last_valid" if last else "first_valid")
    (items, rest), level = movable(x, k, fill), x.levels[k]
    out = empty_items(level.count, items)
    remap(grid(out, level.count, 1), level.rows(items), LAST if last else START, 1, rest)
    return _result(x, k, out, x.levels[:k])
