"""`pick` and `take_along_axis`, in which each row or item has its own indices.

`given` is the indices as the user passed them, for error messages.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ... import primitives
from ...basics.layouts import HUGE
from ...basics.signature_cache import by_signature
from ...core.form import Form, bound
from ...core.level import Level
from ...core.nested import Nested, axis_index, level_of, outer_axis_error, require_equal_levels
from ...primitives import CPU, Buffer, apply, arange, transfer, with_fill
from ..fills import NUMBERS, as_fill, fill_values, is_variable, require_empty_fill
from ..inputs import as_integers, per_row
from ..positions import row_ids
from .by_index import picked, within_rows, wrapped
from .selection import gather, select_rows, spread

_PAST_THE_END = np.array(HUGE)  # of any row


def pick(x: Nested, index: Any, fill: Any, wrap: bool, axis: int | None) -> Nested:
    is_plain = type(index) is np.ndarray and type(fill) in NUMBERS
    return bound(_bind_pick, x, is_plain, wrap, axis)(x, index, fill)


@by_signature
def _bind_pick(
    form: Form, is_plain: bool, wrap: bool, axis: int | None
) -> Callable[[Nested, Any, Any], Nested]:
    """`is_plain` means that the index is a NumPy array and the fill is a Python number."""
    k, dtype = level_of(form, axis, "pick"), form.dtype
    with_any_arguments = partial(_pick, k, wrap)
    if not (is_plain and wrap) or k < form.depth - 1 or form.device != CPU:
        return with_any_arguments
    launch = form.launcher(primitives.pick, True)

    def one_from_each_row(x: Nested, index: np.ndarray, fill: Any) -> Nested:
        level = x.levels[k]
        if index.shape != (level.count,) or not x.data.size:  # the kernels need an item
            return with_any_arguments(x, index, fill)
        picks = as_integers(index, "index")
        return Nested(
            launch(x.data, level.on(CPU), picks, None, as_fill(fill, dtype)), x.levels[:k]
        )

    return one_from_each_row


def _pick(k: int, wrap: bool, x: Nested, index: Any, fill: Any) -> Nested:
    level, data, levels = x.levels[k], x.data, x.levels[:k]
    rows = None  # divides the picks between the rows, unless each row has one
    if type(index) is Nested:
        rows, index = _rows_of_index(x, k, index), index.data
    if rows is not None:
        picks: Buffer | int = as_integers(index, "index", data.device)
    else:
        if getattr(index, "shape", None) == (level.count, 1):  # as keepdims gives
            index = index.reshape(level.count)
        picks = per_row(index, "index", level.count, data.device)
    device = level.planning_device(data.device, picks)
    if isinstance(picks, int):
        picks = primitives.full((level.count,), np.array(picks), device)
    if not wrap:
        picks = apply(np.where, apply(np.less, picks, 0), _PAST_THE_END, picks)
    picks = transfer(picks, device)
    if fill is None:
        return picked(x, k, picks, rows, index)
    levels = levels if rows is None else (*levels, rows)
    if k < len(x.levels) - 1:
        require_empty_fill(fill)
        groups = arange(level.count + 1, device) if rows is None else rows.on(device)
        flat = primitives.locate(level.on(device), picks, groups)
        return select_rows(x.inside(k), flat, holes=True).under(levels).apply(data)
    offsets, picks = level.on(data.device), transfer(picks, data.device)
    edges = None if rows is None else rows.on(data.device)
    if not is_variable(fill, data):
        value = as_fill(fill, data.dtype, data.shape[1:])
        return Nested(primitives.pick(data, offsets, picks, edges, value), levels)
    items = primitives.pick(data, offsets, picks, edges, np.zeros((), data.dtype))
    values = fill_values(fill, items, level.count)
    if rows is not None and values.ndim == data.ndim:
        values = spread(values, rows)
    edges = arange(level.count + 1, data.device) if edges is None else edges
    return Nested(with_fill(primitives.locate(offsets, picks, edges) >= 0, items, values), levels)


def _rows_of_index(x: Nested, k: int, index: Nested) -> Level | None:
    """Return the level of `index` that groups its picks by the rows of level `k` of `x`.

    The result is None if `index` has exactly one pick for each row.
    """
    many = len(index.levels) == k + 1 and index.data.ndim == 1
    if not many and len(index.levels) != k:
        raise ValueError(
            f"To pick on axis {k + 1} of shape {x.shape}, index must hold one integer or one list "
            f"of integers for each row on that axis, but it has shape {index.shape}."
        )
    require_equal_levels(x.levels[:k], index.levels[:k], "pick")
    if many and index.rows != x.rows:
        raise ValueError(
            f"pick needs the same number of rows in each array, not {x.rows} and {index.rows}."
        )
    return index.levels[k] if many else None


def take_along_axis(x: Nested, indices: Any, axis: int) -> Nested:
    inner = axis_index(axis, x.ndim) - len(x.levels)
    if inner < 0:
        raise outer_axis_error(x, axis, "take_along_axis")
    given = indices if type(indices) is Nested else Nested(indices)
    picks = transfer(as_integers(given.data, "indices", x.data.device), x.data.device)
    key = Nested(picks, given.levels)
    depth = len(x.levels) - (inner == 0 and len(key.levels) < len(x.levels))
    if key.ndim != x.ndim or key.rows != x.rows or len(key.levels) != depth:
        raise IndexError(
            f"take_along_axis needs indices with the rows and axes of shape {x.shape}, not "
            f"{key.shape}. For one index in each row or item, add an axis with [..., None]."
        )
    outer = len(x.levels) - (inner == 0)
    require_equal_levels(x.levels[:outer], key.levels[:outer], "take_along_axis")
    return _within_items(x, key, inner, given.data) if inner else _within_rows(x, key, given.data)


def _gather_along(data: Buffer, lines: Buffer, axis: int, distinct: bool) -> Buffer:
    """Gather from `data` along `axis`.

    `lines` are flat indices into the axes up to and including `axis`. Their trailing axes broadcast
    against the later axes of `data`.
    """
    after = data.shape[axis + 1 :]
    merged, tail = prod(data.shape[: axis + 1]), lines.shape[lines.ndim - len(after) :]
    if all(size == 1 for size in tail):
        lines = lines.reshape(lines.shape[: lines.ndim - len(after)])
        return gather(data.reshape((merged, *after)), lines, distinct)
    if any(1 != ours != theirs != 1 for ours, theirs in zip(after, tail, strict=True)):
        raise IndexError(
            f"The indices' last axes, {tail}, do not broadcast with the data's, {after}."
        )
    columns = arange(prod(after), data.device).reshape(after)
    return gather(data.reshape(data.size), lines * prod(after) + columns)


def _within_items(x: Nested, key: Nested, axis: int, given: Any) -> Nested:
    """`take_along_axis` for item axis `axis` of the flat data."""
    data, picks = x.data, key.data
    size, before = data.shape[axis], data.shape[:axis]
    if any(1 != ours != theirs != 1 for ours, theirs in zip(before, picks.shape, strict=False)):
        raise IndexError(f"Indices of shape {key.shape} do not broadcast with shape {x.shape}.")
    picks = wrapped(picks.reshape(picks.size), size, given).reshape(picks.shape)
    starts = arange(prod(before), data.device, size).reshape((*before, *[1] * (data.ndim - axis)))
    distinct = picks.shape[axis] == 1 and picks.shape[:axis] == before
    return Nested(_gather_along(data, starts + picks, axis, distinct), x.levels)


def _within_rows(x: Nested, key: Nested, given: Any) -> Nested:
    """`take_along_axis` for the innermost ragged axis."""
    level, picks, device = x.levels[-1], key.data, x.data.device
    is_ragged = len(key.levels) == len(x.levels)
    if is_ragged and picks.ndim == 1:
        return picked(x, len(x.levels) - 1, picks, key.levels[-1], given)
    starts, lengths = level.on(device)[:-1], level.lengths(device)
    if is_ragged:
        starts, lengths = (spread(each, key.levels[-1]) for each in (starts, lengths))
    column = (picks.shape[0], *[1] * (picks.ndim - 1))

    def rows() -> Buffer:
        return (row_ids(key, None).data if is_ragged else np.arange(level.count)).reshape(column)

    lines = within_rows(starts.reshape(column), lengths.reshape(column), picks, rows, given)
    return Nested(_gather_along(x.data, lines, 0, False), key.levels)
