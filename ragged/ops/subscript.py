"""``a[key]``: reading a key, and applying its parts from the outermost axis in."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..basics.dtypes import BOOL
from ..basics.rules import require_within_reach
from ..core.level import Level
from ..core.nested import Nested, require_equal_levels
from ..primitives import Buffer, arange, to_host, transfer
from .by_index import take, within_rows, wrapped
from .by_mask import keep_items, keep_rows
from .by_slice import slice_rows
from .inputs import as_buffer, as_data, as_integers
from .numbering import row_ids
from .selection import Selection, gather, select_range, select_row, select_rows, spread

_WHOLE = slice(None)


def _is_integer(part: Any) -> bool:
    return isinstance(part, (int, np.integer)) and not isinstance(part, bool)


def _is_array(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice) or _is_integer(part))


def _is_mask(part: Any) -> bool:
    return _is_array(part) and type(part) is not Nested and as_buffer(part).dtype == BOOL


def _is_whole(part: Any) -> bool:
    return (
        isinstance(part, slice) and part.start is None and part.stop is None and part.step is None
    )


def index(x: Nested, key: Any) -> Nested:
    if type(key) is Nested:
        return _by_ragged(x, key).apply(x.data)
    if type(key) is not tuple:
        return index(x, (key,)) if key is None or key is ... else _rows(x, key).apply(x.data)
    parts = _spelled_out(key, x.ndim)
    while x.levels and parts and _is_integer(parts[0]):
        x, parts = select_row(x, int(parts[0])).apply(x.data), parts[1:]
    if not x.levels:
        return Nested(_dense(x.data, parts))
    if not parts:
        return x
    if any(part is None for part in parts[: len(x.levels) + 1]):
        raise IndexError(
            f"A new axis must follow the ragged axes of shape {x.shape}, as in a[..., None]."
        )
    if len(parts) > 1 and _is_array(parts[0]) and _is_array(parts[1]):
        x, parts = _pairs(x, parts[0], parts[1]).apply(x.data), parts[2:]
    else:
        x, parts = _rows(x, parts[0]).apply(x.data), parts[1:]
    k = 0
    while parts and k < len(x.levels):
        part, parts = parts[0], parts[1:]
        if not isinstance(part, slice):
            x = _columns(x, k, part).apply(x.data)
            if k == len(x.levels) and _is_array(part):  # the picks became an item axis
                parts = [_WHOLE, *parts]
        elif not _is_whole(part):
            x = slice_rows(x, part.start, part.stop, part.step, k + 1).apply(x.data)
        k += not _is_integer(part)
    return Nested(_dense(x.data, [_WHOLE, *parts]), x.levels) if parts else x


def _spelled_out(key: tuple[Any, ...], ndim: int) -> list[Any]:
    """With whole slices in place of an Ellipsis."""
    if any(type(part) is Nested for part in key):
        raise IndexError("A ragged index must be the only one. Index twice, as in a[keep][..., 0].")
    parts = [operator.index(p) if type(p) is np.ndarray and not p.ndim else p for p in key]
    dots = [i for i, part in enumerate(parts) if part is ...]
    used = sum(part is not None and part is not ... for part in parts)
    if used > ndim or len(dots) > 1:
        raise IndexError(f"Too many indices for an array of {ndim} axes.")
    for i in dots:
        parts[i : i + 1] = [_WHOLE] * (ndim - used)
    return parts


def _dense(data: Buffer, parts: list[Any]) -> Buffer:
    """NumPy's indexing; for an index array, of one axis at most."""
    arrays = [i for i, part in enumerate(parts) if _is_array(part)]
    if not arrays:
        result = data[tuple(parts)]
        return (
            np.ascontiguousarray(result) if type(result) is np.ndarray and result.ndim else result
        )
    if len(arrays) > 1:
        raise IndexError("Only one item axis at a time may be indexed by an array. Index twice.")
    at = arrays[0]
    part, axis = parts[at], sum(not _is_integer(part) for part in parts[:at])
    data = _dense(data, [*parts[:at], _WHOLE, *parts[at + 1 :]])
    before, size, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    if _is_mask(part):
        part = np.arange(size)[to_host(as_buffer(part))]
    picks = as_integers(part, "indices", data.device)
    flat = transfer(wrapped(picks.reshape(picks.size), size, part), data.device)
    count = int(np.prod(before))
    indices = arange(count, data.device, size)[:, None] + flat
    taken = gather(data.reshape((count * size, *after)), indices.reshape(indices.size))
    return taken.reshape((*before, *picks.shape, *after))


def _rows(x: Nested, key: Any) -> Selection:
    if _is_integer(key):
        return select_row(x, int(key))
    if isinstance(key, slice):
        rows = range(x.rows)[key]
        if rows.step == 1 or len(rows) < 2:
            start = rows[0] if rows else 0
            return select_range(x, start, start + len(rows))
        device = x.levels[0].planning_device(x.data.device)
        indices = arange(len(rows), device, rows.step) + rows.start
        return select_rows(x, indices, permutation=len(rows) == x.rows)
    return keep_rows(x, as_data(key, 0)) if _is_mask(key) else take(x, key)


def _picked(x: Nested, k: int, flat: Buffer) -> Selection:
    """The items or sub-rows of level `k` at checked flat indices, of one or two axes."""
    inner = x.inside(k)
    if len(flat.shape) == 1 or not inner.levels:
        return select_rows(inner, flat)
    each = Level.uniform(len(flat), flat.shape[1], flat.device)
    return select_rows(inner, flat.reshape(flat.size)).under((each,))


def _columns(x: Nested, k: int, part: Any) -> Selection:
    """The same index, or the same several, in every row of level `k`."""
    level, picks = x.levels[k], as_integers(part, "indices", x.data.device)
    if len(picks.shape) > 1:
        raise IndexError(f"Indices into a ragged axis must have one axis, not shape {picks.shape}.")
    device = level.planning_device(x.data.device, picks if picks.shape else None)
    column = np.s_[:, None] if picks.shape else _WHOLE
    starts, lengths = level.on(device)[:-1][column], level.lengths(device)[column]
    picks = transfer(picks, device)
    flat = within_rows(starts, lengths, picks, part, lambda: np.arange(level.count)[column])
    return _picked(x, k, flat).under(x.levels[:k])


def _pairs(x: Nested, rows: Any, columns: Any) -> Selection:
    """``[x[i][j] for i, j in zip(rows, columns)]``."""
    level, place = x.levels[0], x.data.device
    numbers, picks = as_integers(rows, "indices", place), as_integers(columns, "indices", place)
    if (
        len(numbers.shape) != 1
        or len(picks.shape) != 1
        or len({len(numbers), len(picks)} - {1}) > 1
    ):
        raise IndexError(
            f"Paired indices must be of one length, not shapes {numbers.shape} and {picks.shape}."
        )
    device = level.planning_device(place, numbers, picks)
    numbers, offsets = transfer(wrapped(numbers, x.rows, rows), device), level.on(device)
    starts = gather(offsets, numbers)
    lengths = gather(offsets[1:], numbers) - starts
    return _picked(
        x, 0, within_rows(starts, lengths, transfer(picks, device), columns, lambda: numbers)
    )


def _by_ragged(x: Nested, key: Nested) -> Selection:
    require_within_reach(x.data.device, key.data.device)
    k = len(key.levels) - 1
    if k >= len(x.levels) or len(key.data.shape) > 1 or key.rows != x.rows:
        raise IndexError(
            f"A ragged index needs the array's rows, no more levels and no item axes, but the "
            f"shapes are {x.shape} and {key.shape}. For a mask of wide items, use any(axis=-1)."
        )
    if key.data.dtype == BOOL:
        require_equal_levels(x.levels[: k + 1], key.levels, "A mask")
        return keep_items(x, k, key.data)
    require_equal_levels(x.levels[:k], key.levels[:k], "A ragged index")
    picks = as_integers(key.data if len(key.data) else key.data.astype(int), "indices")
    starts = spread(x.levels[k].on(picks.device)[:-1], key.levels[k])
    lengths = spread(x.levels[k].lengths(picks.device), key.levels[k])
    flat = within_rows(starts, lengths, picks, key.data, lambda: row_ids(key, None).data)
    return _picked(x, k, flat).under(key.levels)
