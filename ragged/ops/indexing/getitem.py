"""``a[key]``: parsing the key, and applying its *parts* from the outermost axis inwards.

A part is one entry of a tuple key: an integer, a slice, an array, None or an Ellipsis.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.checks import require_within_reach
from ...basics.dtypes import BOOL
from ...core.nested import Nested, require_equal_levels
from ...primitives import Buffer, arange, to_host, transfer
from ..inputs import as_buffer, as_data, as_integers
from ..plan_cache import planned_once
from .by_arrays import select_by_arrays
from .by_index import flat_indices, picked, take, within_rows, wrapped
from .by_mask import keep_items, keep_rows
from .by_slice import slice_rows
from .selection import Selection, gather, select_range, select_row, select_rows

_WHOLE = slice(None)


def _is_integer(part: Any) -> bool:
    return isinstance(part, (int, np.integer)) and not isinstance(part, bool)


def _is_array(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice) or _is_integer(part))


def _is_mask(part: Any) -> bool:
    listed = type(part) in (list, tuple)
    return _is_array(part) and (np.asarray(part) if listed else as_buffer(part)).dtype == BOOL


def _is_whole(part: Any) -> bool:
    return (
        isinstance(part, slice) and part.start is None and part.stop is None and part.step is None
    )


def index(x: Nested, key: Any, given: Any) -> Nested:
    """Return ``x[key]``.

    `given` is the key as the user passed it, which identifies a cached plan.
    """
    if key is None or key is ...:
        key = (key,)
    elif type(key) is not tuple:
        plan = _by_ragged if type(key) is Nested else _select_on_axis_0
        if plan is _by_ragged and key.data.dtype != BOOL and len(key.levels) == len(x.levels):
            k = _level_of_key(x, key)  # the result has the key's own rows, and needs no plan
            return picked(x, k, as_integers(key.data, "indices"), key.levels[-1], key.data)
        return planned_once(plan, x, key, given).apply(x.data)
    key = tuple(map(_normalized_part, key))
    parts, depth = _expand_ellipsis(key, x.ndim), len(x.levels)
    arrays = [i for i, part in enumerate(p for p in parts if p is not None) if _is_array(part)]
    if arrays and arrays[0] <= depth:
        return _with_arrays(x, key, parts)
    while x.levels and parts and _is_integer(parts[0]):
        x, parts = select_row(x, int(parts[0])).apply(x.data), parts[1:]
    if not x.levels:
        return Nested(_index_dense(x.data, parts))
    if not parts:
        return x
    _refuse_new_axes(x, parts)
    return _inner_axes(_select_on_axis_0(x, parts[0]).apply(x.data), 0, parts[1:], 1)


def _with_arrays(x: Nested, key: tuple[Any, ...], parts: list[Any]) -> Nested:
    """Apply a key that has an index array on axis 0 or on a ragged axis."""
    _refuse_new_axes(x, parts)
    outer, items = parts[: len(x.levels) + 1], parts[len(x.levels) + 1 :]
    used = max(k for k, part in enumerate(outer) if not isinstance(part, slice)) + 1
    # NumPy treats integers as index arrays here. If another part separates two index arrays, the
    # broadcast axes come first in the result. An array on an item axis keeps its own position,
    # and does not count as a separator.
    apart = sum(map(_is_array, items)) and sum(not isinstance(p, slice) for p in outer)
    paired = [i for i, part in enumerate(key) if _is_array(part) or _is_integer(part)][
        : apart or None
    ]
    if used == 1:
        selection = _select_on_axis_0(x, parts[0])
    else:
        selection = select_by_arrays(x, outer[:used], paired[-1] - paired[0] >= len(paired))
    result, left = selection.apply(x.data), len(x.levels) + 1 - used
    fixed = result.data.ndim - x.data.ndim + 1
    return _inner_axes(result, len(result.levels) - left, parts[used:], fixed)


def _inner_axes(x: Nested, k: int, parts: list[Any], fixed: int) -> Nested:
    """Apply slices and integers to level `k` and the levels inside it.

    Any remaining parts apply to the flat data, after its first `fixed` axes.
    """
    while parts and k < len(x.levels):
        part, parts = parts[0], parts[1:]
        if _is_integer(part):
            x = _column(x, k, part).apply(x.data)
        elif not _is_whole(part):
            x = slice_rows(x, part.start, part.stop, part.step, k + 1)
        k += not _is_integer(part)
    return Nested(_index_dense(x.data, [*[_WHOLE] * fixed, *parts]), x.levels) if parts else x


def _refuse_new_axes(x: Nested, parts: list[Any]) -> None:
    if any(part is None for part in parts[: len(x.levels) + 1]):
        raise IndexError(
            f"A new axis must follow the ragged axes of shape {x.shape}, as in a[..., None]."
        )


def _normalized_part(part: Any) -> Any:
    """Convert a zero-dimensional array to an integer, and refuse a ragged part."""
    if type(part) is Nested:
        raise IndexError("A ragged index must be the only one. Index twice, as in a[keep][..., 0].")
    if _is_array(part) and type(part) not in (list, tuple, range) and not as_buffer(part).shape:
        return int(as_integers(part, "indices"))
    return part


def _expand_ellipsis(key: tuple[Any, ...], ndim: int) -> list[Any]:
    """Return the parts of `key`, with an Ellipsis replaced by full slices."""
    parts = list(key)
    dots = [i for i, part in enumerate(parts) if part is ...]
    used = sum(part is not None and part is not ... for part in parts)
    if used > ndim or len(dots) > 1:
        raise IndexError(f"Too many indices for an array of {ndim} axes.")
    for i in dots:
        parts[i : i + 1] = [_WHOLE] * (ndim - used)
    return parts


def _index_dense(data: Buffer, parts: list[Any]) -> Buffer:
    """Index dense data as NumPy does, with at most one index array."""
    arrays = [i for i, part in enumerate(parts) if _is_array(part)]
    if not arrays:
        result = data[tuple(parts)]
        return as_data(result) if type(result) is np.ndarray and result.ndim else result
    if len(arrays) > 1:
        raise IndexError("Only one item axis at a time may be indexed by an array. Index twice.")
    at = arrays[0]
    part, axis = parts[at], sum(not _is_integer(part) for part in parts[:at])
    data = _index_dense(data, [*parts[:at], _WHOLE, *parts[at + 1 :]])
    before, size, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    if _is_mask(part):
        if (flags := to_host(as_buffer(part))).shape != (size,):
            raise IndexError(
                f"A mask of this item axis must have shape ({size},), not {flags.shape}."
            )
        part = flags.nonzero()[0]
    picks = as_integers(part, "indices", data.device)
    flat = transfer(wrapped(picks.reshape(picks.size), size, part), data.device)
    count = int(np.prod(before))
    indices = arange(count, data.device, size)[:, None] + flat
    taken = gather(data.reshape((count * size, *after)), indices.reshape(indices.size))
    return taken.reshape((*before, *picks.shape, *after))


def _select_on_axis_0(x: Nested, key: Any) -> Selection:
    """Select along axis 0 by an integer, a slice, a mask or indices."""
    if _is_integer(key):
        return select_row(x, int(key))
    if isinstance(key, slice):
        rows = range(x.rows)[key]
        if rows.step == 1:
            start = rows[0] if rows else 0
            return select_range(x, start, start + len(rows))
        device = x.levels[0].planning_device(x.data.device)
        indices = arange(len(rows), device, rows.step if len(rows) > 1 else 1) + max(rows.start, 0)
        return select_rows(x, indices, permutation=len(rows) == x.rows)
    return keep_rows(x, as_data(key, 0)) if _is_mask(key) else take(x, key)


def _column(x: Nested, k: int, index: Any) -> Selection:
    """Select position `index` of every row of level `k`."""
    level = x.levels[k]
    device = level.planning_device(x.data.device)
    picks = transfer(as_integers(index, "indices"), device)
    starts, lengths = level.on(device)[:-1], level.lengths(device)
    flat = within_rows(starts, lengths, picks, lambda: np.arange(level.count), index)
    return select_rows(x.inside(k), flat).under(x.levels[:k])


def _level_of_key(x: Nested, key: Nested) -> int:
    """Check that a ragged key matches `x`, and return the index of the level it selects in."""
    require_within_reach(x.data.device, key.data.device)
    k = len(key.levels) - 1
    if k >= len(x.levels) or len(key.data.shape) > 1 or key.rows != x.rows:
        raise IndexError(
            f"A ragged index needs the array's rows, no more levels and no item axes, but the "
            f"shapes are {x.shape} and {key.shape}. Reduce a mask of wide items with any(axis=-1)."
        )
    if key.data.dtype == BOOL:
        require_equal_levels(x.levels[: k + 1], key.levels, "A mask")
    else:
        require_equal_levels(x.levels[:k], key.levels[:k], "A ragged index")
    return k


def _by_ragged(x: Nested, key: Nested) -> Selection:
    k = _level_of_key(x, key)
    if key.data.dtype == BOOL:
        return keep_items(x, k, key.data)
    flat = flat_indices(x.levels[k], as_integers(key.data, "indices"), key.levels[-1], key.data)
    return select_rows(x.inside(k), flat).under(key.levels)
