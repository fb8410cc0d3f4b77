"""Sorting and searching within rows, in NumPy.

Only NumPy's unstable sort uses SIMD, so this module uses that sort and restores the order of ties
itself.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ...basics.dtypes import INT64, widened
from .. import host_memory
from .length_groups import Group, by_length, in_turn
from .runs import BLOCK

_MANY_KEYS = 8  # from this many keys per row, one call for each row is quicker
_MANY_STRINGS = 1000  # from this many, sorting by packed prefixes first is quicker
_LONGEST_PREFIX = 128  # characters; each takes a pass over the strings


def sort(
    data: np.ndarray, offsets: np.ndarray, longest: int, descending: bool, indices: bool
) -> np.ndarray:
    if 0 < len(data) <= BLOCK and len(offsets) <= BLOCK and data.dtype.kind in "iu" and not indices:
        least, greatest = data.item(data.argmin()), data.item(data.argmax())
        span = greatest - least + 1
        reach = max(-least, greatest) + len(offsets) * span
        if reach < 2**63:
            keys = data.astype(np.int32 if reach < 2**31 else INT64, copy=False)
            return _sort_together(keys, offsets, span, descending).astype(data.dtype, copy=False)
    keys = data.astype(widened(data.dtype), copy=False)
    if len(data) <= BLOCK and keys.itemsize <= 4 and len(offsets) * len(data) < 1 << 30:
        order = _order_together(_mirrored(keys) if descending else keys, offsets)
        return order - offsets[:-1].repeat(offsets[1:] - offsets[:-1]) if indices else data[order]
    out = host_memory.empty(data.shape, INT64 if indices else keys.dtype)
    in_turn(
        lambda group: sort_group(out, keys, group, descending, indices),
        by_length(keys, offsets),
    )
    return out if indices else out.astype(data.dtype, copy=False)


def _sort_together(data: np.ndarray, offsets: np.ndarray, span: int, descending: bool) -> Any:
    """Sort all rows of integers with one call. `span` is the size of the range of the values.

    Adding ``r * span`` to row ``r`` keeps the rows from mixing.
    """
    lengths = offsets[1:] - offsets[:-1]
    lifts = (np.arange(len(lengths), dtype=data.dtype) * span).repeat(lengths)
    keys = lifts - data if descending else lifts + data
    keys.sort()
    return lifts - keys if descending else keys - lifts


def _order_together(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the flat indices that sort each row, with one call.

    Each item's row number, key and index are packed into one int64, in that order of significance.
    """
    bits, lengths = len(keys).bit_length(), offsets[1:] - offsets[:-1]
    words = (np.arange(len(lengths)) << 32).repeat(lengths) + _as_integers(keys)
    words <<= bits
    words |= np.arange(len(keys))
    words.sort()
    return words & (1 << bits) - 1


def _as_integers(values: np.ndarray) -> np.ndarray:
    """Map float32 values to int32 values in the same order, with NaN last.

    Integers pass through.
    """
    if values.dtype.kind != "f":
        return values
    with np.errstate(invalid="ignore"):
        words = (values + 0).view(np.int32)  # -0.0 + 0 is +0.0
    # The XOR flips all but the sign bit of negative floats, whose bits sort in reverse order.
    return np.where(np.isnan(values), 0x7FFFFFFF, words ^ (words >> 31 & 0x7FFFFFFF))


def _mirrored(rows: np.ndarray) -> np.ndarray:
    """Map values to values that sort in the opposite order. NaN stays NaN."""
    return -rows if rows.dtype.kind == "f" else ~rows


def sort_group(
    out: np.ndarray,
    data: np.ndarray,
    group: Group,
    descending: bool,
    indices: bool,
    sort_in_place: Callable[[np.ndarray], object] = np.ndarray.sort,
) -> None:
    """Sort a group of rows of equal length, and write their values or `indices` to `out`."""
    rows = group.read(data)
    if indices:
        group.write(out, _order(_mirrored(rows) if descending else rows, sort_in_place))
        return
    values = _mirrored(rows) if descending else rows.copy()
    sort_in_place(values)
    values = _mirrored(values) if descending else values
    # The sort is unstable, so restore the input order of zeros and NaNs. They are the only values
    # that can tie while their bits differ.
    if rows.dtype.kind == "f":
        if (zeros := rows == 0).any():
            values[values == 0] = rows[zeros]
        if np.isnan(values[:, -1]).any():
            values[np.isnan(values)] = rows[np.isnan(rows)]
    group.write(out, values)


def sort_row(
    out: np.ndarray, row: np.ndarray, descending: bool, sort_in_place: Callable[[Any], object]
) -> None:
    """Sort one long row directly in `out`, with as few passes as possible."""
    is_float = row.dtype.kind == "f"
    mirror = np.negative if is_float else np.invert
    (mirror if descending else np.positive)(row, out=out)
    sort_in_place(out)
    zero = out.dtype.type(0)
    zeros = slice(out.searchsorted(zero), out.searchsorted(zero, "right")) if is_float else slice(0)
    if descending:
        mirror(out, out=out)
    if len(out[zeros]) > 1:
        out[zeros] = row[row == 0]
    if out[-1] != out[-1]:
        out[np.isnan(out)] = row[np.isnan(row)]


def leaves_room_for_indices(rows: np.ndarray) -> bool:
    """Whether a key and its position in the row can be packed into one int64.

    This often holds for 64-bit ids and times too, since their range seldom needs all the bits.
    """
    bits = (rows.shape[-1] - 1).bit_length()
    if rows.itemsize <= 4:
        return bits <= 31
    return rows.dtype.kind != "f" and not (int(rows.max()) - int(rows.min())) >> (63 - bits)


def _order(rows: np.ndarray, sort_in_place: Callable[[np.ndarray], object]) -> np.ndarray:
    """Return the stable argsort of a matrix along axis 1."""
    bits = (rows.shape[1] - 1).bit_length()
    if not leaves_room_for_indices(rows):
        return rows.argsort(kind="stable")
    keys = (rows - rows.min() if rows.itemsize > 4 else _as_integers(rows)).astype(
        INT64, copy=False
    )
    keys <<= bits
    keys |= np.arange(rows.shape[1])  # the index breaks ties
    sort_in_place(keys)
    keys &= (1 << bits) - 1
    return keys


def rank_text(text: np.ndarray) -> np.ndarray:
    if len(text) < _MANY_STRINGS:
        return np.unique(text, return_inverse=True)[1]
    # Integers sort much faster than strings. Sorting by the prefixes leaves the strings nearly in
    # order, and NumPy's stable sort then needs only about one comparison for each.
    order = _order(_prefixes(text)[None], np.ndarray.sort)[0]
    in_order = text.take(order)
    if (in_order[1:] < in_order[:-1]).any():
        rest = in_order.argsort(kind="stable")
        order, in_order = order.take(rest), in_order.take(rest)
    ranks = np.zeros(len(text), INT64)
    ranks[order[1:]] = (in_order[1:] != in_order[:-1]).cumsum()
    return ranks


def _prefixes(text: np.ndarray) -> np.ndarray:
    """Pack the first characters of each string into an int64 that sorts as they do.

    A position takes only the room that the range of its characters needs, so a prefix that all the
    strings share takes none. The numbers leave room for an index.
    """
    characters = text.view(np.uint8 if text.dtype.kind == "S" else np.uint32).reshape(len(text), -1)
    numbers, room = np.zeros(len(text), INT64), 1 << 63 - len(text).bit_length()
    for strided in characters.T[:_LONGEST_PREFIX]:
        column = strided.copy()
        least = column.min()
        choices = int(column.max() - least) + 1
        if choices > room:
            break
        if choices > 1:
            room //= choices
            numbers *= choices
            numbers += column - least
    return numbers


def search_rows(
    data: np.ndarray, offsets: np.ndarray, keys: np.ndarray, rows: np.ndarray, right: bool
) -> np.ndarray:
    """Run a binary search in all rows at once, dropping each key when its position is found."""
    data, keys = (x.astype(widened(x.dtype), copy=False) for x in (data, keys))
    if len(keys) >= _MANY_KEYS * len(rows):
        side: Any = "right" if right else "left"
        bounds = zip(pairwise(offsets.tolist()), pairwise(rows.tolist()), strict=True)
        return np.concatenate(
            [data[a:b].searchsorted(keys[c:d], side) for (a, b), (c, d) in bounds]
        )
    counts = rows[1:] - rows[:-1]
    starts, high = offsets[:-1].repeat(counts), offsets[1:].repeat(counts)
    low, left = starts.copy(), np.flatnonzero(starts < high)
    while len(left):
        middle, key = (low[left] + high[left]) >> 1, keys[left]
        x = data[middle]
        before = (x <= key) | (key != key) if right else (x < key) | ((key != key) & (x == x))
        low[left[before]], high[left[~before]] = middle[before] + 1, middle[~before]
        left = left[low[left] < high[left]]
    return low - starts
