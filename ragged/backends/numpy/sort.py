"""Sorting in NumPy. Only its unstable sort uses SIMD, so we use that and put ties in order."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ...basics.dtypes import INT64, widened
from .. import host_memory
from .length_groups import Group, by_length, in_turn
from .runs import BLOCK

_MANY_KEYS = 8  # in a row, from which a call for each row is quicker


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
    """One sort of every row, each lifted clear of the one before by the values' `span`."""
    lengths = offsets[1:] - offsets[:-1]
    lifts = (np.arange(len(lengths), dtype=data.dtype) * span).repeat(lengths)
    keys = lifts - data if descending else lifts + data
    keys.sort()
    return lifts - keys if descending else keys - lifts


def _order_together(keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Flat indices, by one sort of words that hold a row's number, a key and an index."""
    bits, lengths = len(keys).bit_length(), offsets[1:] - offsets[:-1]
    words = (np.arange(len(lengths)) << 32).repeat(lengths) + _as_integers(keys)
    words <<= bits
    words |= np.arange(len(keys))
    words.sort()
    return words & (1 << bits) - 1


def _as_integers(values: np.ndarray) -> np.ndarray:
    """float32s as int32s in the same order, with NaN last."""
    if values.dtype.kind != "f":
        return values
    with np.errstate(invalid="ignore"):
        words = (values + 0).view(np.int32)  # -0.0 + 0 is +0.0
    return np.where(np.isnan(values), 0x7FFFFFFF, words ^ (words >> 31 & 0x7FFFFFFF))


def _mirrored(rows: np.ndarray) -> np.ndarray:
    """Values in the opposite order, with NaN still NaN."""
    return -rows if rows.dtype.kind == "f" else ~rows


def sort_group(
    out: np.ndarray,
    data: np.ndarray,
    group: Group,
    descending: bool,
    indices: bool,
    sort_in_place: Callable[[np.ndarray], object] = np.ndarray.sort,
) -> None:
    rows = group.read(data)
    if indices:
        group.write(out, _order(_mirrored(rows) if descending else rows, sort_in_place))
        return
    values = _mirrored(rows) if descending else rows.copy()
    sort_in_place(values)
    values = _mirrored(values) if descending else values
    if rows.dtype.kind == "f":  # only zeros and NaNs can tie and still differ
        if (zeros := rows == 0).any():
            values[values == 0] = rows[zeros]
        if np.isnan(values[:, -1]).any():
            values[np.isnan(values)] = rows[np.isnan(rows)]
    group.write(out, values)


def sort_row(
    out: np.ndarray, row: np.ndarray, descending: bool, sort_in_place: Callable[[Any], object]
) -> None:
    """One long row, in its place in the result, and with no pass that it does not need."""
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
    """Whether a key and its index fit in one int64. Ids and times seldom need all their bits."""
    bits = (rows.shape[-1] - 1).bit_length()
    if rows.itemsize <= 4:
        return bits <= 31
    return rows.dtype.kind != "f" and not (int(rows.max()) - int(rows.min())) >> (63 - bits)


def _order(rows: np.ndarray, sort_in_place: Callable[[np.ndarray], object]) -> np.ndarray:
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


def search_rows(
    data: np.ndarray, offsets: np.ndarray, keys: np.ndarray, rows: np.ndarray, right: bool
) -> np.ndarray:
    """One bisection of all rows at once. Keys drop out as they are placed."""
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
