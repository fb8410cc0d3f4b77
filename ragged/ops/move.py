"""Moving items within their rows: reverse, shifts, windows, and the first and last item.

A *fill* is the value for positions that have no source item. On an outer ragged axis, the operation
moves the indices of the sub-rows and then selects those sub-rows. Each ``_bind_*`` function checks
the options once and returns a cached function (see ``core/form.py``).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import primitives
from ..basics.layouts import Grid
from ..basics.signature_cache import by_signature
from ..basics.wrapped import Wrapped
from ..core.form import Form, bound
from ..core.level import Level
from ..core.nested import Nested, level_of
from ..primitives import CPU, Buffer, transfer, with_fill
from .fills import NUMBERS, as_fill, fill_values, is_variable, require_empty_fill
from .indexing.selection import select_rows, spread
from .inputs import as_data, clip, per_row_count, whole_number

_EMPTY_SUB_ROW = np.array(-1, np.int64)
_POOLED_GRADIENT = 1 << 22  # bytes; a smaller gradient is quicker from PyTorch's own indexing
_TRUE, _FALSE = np.array(True), np.array(False)

Move = Callable[[Buffer, Buffer, np.ndarray], Buffer]
"""A function that moves items, given the items, their offsets and a constant fill."""


def reverse(x: Nested, axis: int | None) -> Nested:
    return bound(_bind_reverse, x, axis)(x)


@by_signature
def _bind_reverse(form: Form, axis: int | None) -> Callable[[Nested], Nested]:
    k, device = level_of(form, axis, "reverse"), form.device

    def of_sub_rows(x: Nested) -> Nested:
        order = primitives.reverse(*_items_on_level(x, k))
        return _result(x, k, order, x.levels[: k + 1], permutation=True)

    if k < form.depth - 1:
        return of_sub_rows
    launch = form.launcher(primitives.reverse)
    return lambda x: Nested(launch(x.data, x.levels[k].on(device)), x.levels)


def shift(x: Nested, n: Any, fill: Any, axis: int | None, left: bool) -> Nested:
    steps = n if type(n) is int else None
    return bound(_bind_shift, x, steps, type(fill) in NUMBERS, axis, left)(x, n, fill)


@by_signature
def _bind_shift(
    form: Form, steps: int | None, fill_is_number: bool, axis: int | None, left: bool
) -> Callable[[Nested, Any, Any], Nested]:
    """Return the shifting function. `steps` is the distance if that is a Python int, or None."""
    k, device, dtype = (
        level_of(form, axis, "shift_left" if left else "shift_right"),
        form.device,
        form.dtype,
    )

    def with_any_arguments(x: Nested, n: Any, fill: Any) -> Nested:
        by = per_row_count(n, "n", x.levels[k].count, device)
        by = by if left else -by
        by = by if isinstance(by, int) else transfer(by, device)
        moved = _moved(
            x, k, fill, lambda items, rows, rest: primitives.shift(items, rows, by, rest), True
        )
        return _result(x, k, moved, x.levels[: k + 1])

    if steps is None or not fill_is_number or k < form.depth - 1:
        return with_any_arguments
    by = clip(whole_number(steps, "n")) * (1 if left else -1)
    launch = form.launcher(primitives.shift, False, abs(by) == 1)
    return lambda x, _, fill: Nested(
        launch(x.data, x.levels[k].on(device), by, as_fill(fill, dtype), None), x.levels
    )


def end_item(x: Nested, fill: Any, axis: int | None, last: bool) -> Nested:
    return bound(_bind_end_item, x, type(fill) in NUMBERS, axis, last)(x, fill)


@by_signature
def _bind_end_item(
    form: Form, fill_is_number: bool, axis: int | None, last: bool
) -> Callable[[Nested, Any], Nested]:
    k, device, dtype = (
        level_of(form, axis, "last_valid" if last else "first_valid"),
        form.device,
        form.dtype,
    )

    def with_any_fill(x: Nested, fill: Any) -> Nested:
        moved = _moved(
            x,
            k,
            fill,
            lambda items, rows, rest: primitives.end_items(items, rows, rest, last),
            False,
        )
        return _result(x, k, moved, x.levels[:k])

    if not fill_is_number or k < form.depth - 1:
        return with_any_fill
    launch = form.launcher(primitives.end_items)
    return lambda x, fill: Nested(
        launch(x.data, x.levels[k].on(device), as_fill(fill, dtype), last), x.levels[:k]
    )


def _is_worth_gathering(padded: Buffer) -> bool:
    """Whether to read `padded` with `gather`, which takes no strided input, instead of indexing."""
    if isinstance(padded, Wrapped):  # a large gradient then gets its memory from the host's pool
        return padded.is_contiguous and padded.device == CPU and padded.nbytes >= _POOLED_GRADIENT
    return not isinstance(padded, np.ndarray)  # a device array is never strided


def last_steps(padded: Buffer, grid: Grid, level: Level, fill: Any) -> Buffer:
    """The last item of each row of a padded batch, which may be strided."""
    device, item = padded.device, padded.shape[2:]
    if not level.total:
        no_items = as_data(padded[:0].reshape((0, *item)))
        return end_item(Nested(no_items, (level,)), fill, 1, True).data
    rows, lengths = primitives.arange(grid.rows, device), level.lengths(device)
    steps = np.maximum(lengths - 1, 0)
    if _is_worth_gathering(padded):
        flat = padded.reshape((grid.total, *item))
        items = primitives.gather(flat, rows * grid.pitch + steps * grid.stride, True)
    else:
        items = as_data(padded[(steps, rows) if grid.time_major else (rows, steps)])
    if level.shortest and type(fill) is int and not fill:  # nothing to fill, and nothing to check
        return items
    # Each item is now a row of its own. Shifting an empty row's item out leaves the fill.
    by = steps + 1 - lengths
    alone = Nested(items, (Level.uniform(grid.rows, 1, device),))
    return _moved(alone, 0, fill, lambda x, ends, rest: primitives.shift(x, ends, by, rest), True)


def _items_on_level(x: Nested, k: int) -> tuple[Buffer, Buffer]:
    """Return the values to move on level `k` (items, or indices of sub-rows) and the offsets."""
    level, device = x.levels[k], x.data.device
    innermost = k == len(x.levels) - 1
    return x.data if innermost else primitives.arange(level.total, device), level.on(device)


def _moved(x: Nested, k: int, fill: Any, move: Move, per_item: bool) -> Buffer:
    """Apply `move` on level `k`, with a constant, per-row or tensor fill.

    `per_item` says whether `move` returns an entry for each item or one for each row.
    """
    items, offsets = _items_on_level(x, k)
    if k < len(x.levels) - 1:
        require_empty_fill(fill)
        return move(items, offsets, _EMPTY_SUB_ROW)
    if not is_variable(fill, items):
        return move(items, offsets, as_fill(fill, items.dtype, items.shape[1:]))
    level, values = x.levels[k], fill_values(fill, items, x.levels[k].count)
    kept = move(primitives.full(items.shape[:1], _TRUE, items.device), offsets, _FALSE)
    if values.ndim == items.ndim:
        values = spread(values, level) if per_item else values
        values = values.reshape((*values.shape[:1], *[1] * (kept.ndim - 1), *values.shape[1:]))
    return with_fill(kept, move(items, offsets, np.zeros((), items.dtype)), values)


def _result(
    x: Nested, k: int, moved: Buffer, levels: tuple[Level, ...], permutation: bool = False
) -> Nested:
    """Build the result from `moved`: items or, on an outer level, indices of sub-rows to fetch."""
    if k == len(x.levels) - 1:
        return Nested(moved, levels)
    return select_rows(x.inside(k), moved, True, permutation).under(levels).apply(x.data)


def windows(x: Nested, size: int, start: int, fill: Any, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "windows"), whole_number(size, "size")
    start = clip(whole_number(start, "start", -np.inf))

    def around(data: Buffer, offsets: Buffer, rest: np.ndarray) -> Buffer:
        return primitives.windows(data, offsets, size, start, rest)

    moved = _moved(x, k, fill, around, True)
    if k == len(x.levels) - 1:
        return Nested(moved, x.levels)
    # A fixed axis cannot come before a ragged one, so on an outer axis the windows form a level.
    each = Level.uniform(len(moved), size, moved.device)
    return _result(x, k, moved.reshape(moved.size), (*x.levels[: k + 1], each))
