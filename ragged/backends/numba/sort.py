"""Sorting: short rows by rank, medium ones by NumPy's SIMD networks, long ones by radix."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import INT64, DType, widened
from .. import threads
from ..host_memory import empty
from ..numpy.length_groups import Group, by_length
from ..numpy.sort import leaves_room_for_indices, sort_group, sort_row
from . import radix
from .compiling import Compiled, Kernel, inlined
from .schedule import row_shares
from .simd.memory import items_at, load, on_stack

_TINY = 5
_SHORT = 16
_MEDIUM = 256
_WORTH_A_CALL = 1500  # items in a long row, on average, from which each is sorted by NumPy
_TWO_DIGITS = 1 << 22  # keys below this take only two passes of the radix sort
GIANT = 1 << 19  # a row this long is shared between threads


def sort(
    data: np.ndarray, offsets: np.ndarray, longest: int, descending: bool, indices: bool
) -> np.ndarray:
    keys = data.astype(widened(data.dtype), copy=False)
    out = empty(data.shape, INT64 if indices else keys.dtype)
    if len(data):
        short = _sort_short(keys.dtype, descending, indices)
        parts = row_shares(keys, offsets)
        threads.run_kernel(lambda part: short(out, keys, offsets, part.start, part.stop), parts)
    if longest > _MEDIUM:  # before the medium rows, whose work a missing kernel would waste
        _sort_long(out, keys, offsets, descending, indices)
    if longest > _SHORT:
        groups = by_length(keys, offsets, _SHORT, _MEDIUM)
        threads.run(lambda group: sort_group(out, keys, group, descending, indices), groups)
    return out if indices else out.astype(data.dtype, copy=False)


def _sort_in_place(row: np.ndarray) -> None:
    """A giant one is halved about its medians, until each thread has a part to sort."""
    parts, wanted = [row.reshape(-1)], threads.shares(row.nbytes) if row.size >= GIANT else 1
    while len(parts) < wanted:
        threads.run(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    threads.run_kernel(np.ndarray.sort, parts)


def _sort_long(
    out: np.ndarray, data: np.ndarray, offsets: np.ndarray, descending: bool, indices: bool
) -> None:
    rows = np.flatnonzero(offsets[1:] - offsets[:-1] > _MEDIUM)
    starts, stops = offsets[rows], offsets[rows + 1]
    is_wide = data.itemsize >= 4 and not indices  # then NumPy's SIMD sort is the quicker
    if is_wide and (stops - starts).sum() >= _WORTH_A_CALL * len(rows):
        longest_first = (starts - stops).argsort()
        each = list(map(slice, starts[longest_first].tolist(), stops[longest_first].tolist()))
        threads.run(lambda row: sort_row(out[row], data[row], descending, _sort_in_place), each)
        return
    giant = stops - starts >= GIANT
    if not giant.all():
        radix.sort_rows(out, data, starts[~giant], stops[~giant], descending, indices)
    for row, start, stop in zip(rows[giant], starts[giant], stops[giant], strict=True):
        keys = data[start:stop]
        wide = indices and data.itemsize > 4 and not 0 <= keys.min() <= keys.max() < _TWO_DIGITS
        packs = wide and leaves_room_for_indices(keys)
        if not packs and (indices or data.itemsize < 4):
            out[start:stop] = radix.sort_giant(keys, descending, indices)
        else:  # NumPy's SIMD sort is quicker, at these widths
            group = Group(np.array([row]), np.array([start]), stop - start)
            sort_group(out, data, group, descending, indices, _sort_in_place)


@Kernel
def _sort_short(dtype: DType, descending: bool, indices: bool) -> Compiled:
    """Each item goes to its rank, which is counted without a branch on any value."""
    result = INT64 if indices else dtype

    def sort(out: int, data: int, offsets: int, first: int, last: int) -> None:
        to, items, end = items_at(out, result), items_at(data, dtype), load(offsets, last)
        for row in range(first, last):
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            # The tiniest rows take a fixed number of steps too, spilling into the rows after them.
            if length <= _TINY and start + _TINY <= end:
                _place_by_rank(to, items, start, length, _TINY, descending, indices)
            elif length <= _SHORT:
                _place_by_rank(to, items, start, length, length, descending, indices)

    return sort


@inlined
def _place_by_rank(
    to: Any, items: Any, start: int, length: int, steps: int, descending: bool, indices: bool
) -> None:
    ranks = on_stack(np.int32(0), _SHORT)
    for i in range(steps):
        rank, y = i, items[start + i]
        for j in range(i):
            x = items[start + j]
            swapped = ((y > x if descending else y < x) | ((x != x) & (y == y))) & (i < length)
            rank -= swapped
            ranks[j] += swapped
        ranks[i] = rank
    for i in range(steps):
        if indices:
            to[start + ranks[i]] = i
        else:
            to[start + ranks[i]] = items[start + i]
