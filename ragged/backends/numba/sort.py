"""Sorting: short rows by rank, medium ones by NumPy's SIMD networks, long ones by radix."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import INT64, widened
from ..numpy.groups import Group, by_length
from ..numpy.runs import running_total
from ..numpy.sort import sort_group
from . import radix
from .raw import inlined, kernel
from .schedule import read_only, row_shares

_TINY = 5
_SHORT = 16
_MEDIUM = 256
GIANT = 1 << 19  # a row this long is shared between threads


def sort(
    data: np.ndarray, offsets: np.ndarray, longest: int, descending: bool, indices: bool
) -> np.ndarray:
    keys, offsets = read_only(data.astype(widened(data.dtype), copy=False)), read_only(offsets)
    out: np.ndarray = host_memory.empty(data.shape, INT64 if indices else keys.dtype)
    if len(data):
        threads.run(
            lambda part: _sort_short(
                out, keys, offsets[part.start : part.stop + 1], descending, indices
            ),
            row_shares(keys, offsets),
        )
    if longest > _SHORT:
        groups = by_length(keys, offsets, _SHORT, _MEDIUM)
        threads.run(lambda group: sort_group(out, keys, group, descending, indices), groups)
    if longest > _MEDIUM:
        _sort_long(out, keys, offsets, descending, indices)
    return out if indices else out.astype(data.dtype, copy=False)


def _sort_in_all_threads(rows: np.ndarray) -> None:
    """Halve the rows about their medians until each thread has a part to sort."""
    parts, wanted = list(rows), threads.shares(rows.nbytes)
    while len(parts) < wanted:
        threads.run(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    threads.run(np.ndarray.sort, parts)


def _sort_long(
    out: np.ndarray, data: np.ndarray, offsets: np.ndarray, descending: bool, indices: bool
) -> None:
    words, order = radix.as_words(data, descending)
    to = out if indices else out.view(words.dtype)
    values, places = (np.empty(0, words.dtype), to) if indices else (to, np.empty(0, INT64))
    rows = np.flatnonzero(offsets[1:] - offsets[:-1] > _MEDIUM)
    starts, stops = offsets[rows], offsets[rows + 1]
    giant = stops - starts >= GIANT
    for row, start, stop in zip(rows[giant], starts[giant], stops[giant], strict=True):
        if indices or data.itemsize < 4:
            to[start:stop] = radix.sort_giant(words[start:stop], order, indices)
        else:  # NumPy's SIMD sort is quicker, at these widths
            group = Group(np.array([row]), np.array([start]), stop - start)
            sort_group(out, data, group, descending, False, _sort_in_all_threads)
    starts, stops = starts[~giant], stops[~giant]
    shares = row_shares(words, running_total(stops - starts))
    threads.run(
        lambda part: radix.sort_rows(values, places, words, starts[part], stops[part], order),
        shares,
    )


@inlined
def _ahead(y: Any, x: Any, descending: bool) -> Any:
    return (y > x if descending else y < x) | ((x != x) & (y == y))


@kernel
def _sort_short(out: Any, data: Any, offsets: np.ndarray, descending: bool, indices: bool) -> None:
    """Each item goes to its rank, which is counted without a branch on any value."""
    ranks = np.empty(_SHORT, np.int32)
    for row in range(len(offsets) - 1):
        start, length = uint64(offsets[row]), offsets[row + 1] - offsets[row]
        if length > _SHORT:
            continue
        # The tiniest rows take a fixed number of steps too, spilling into the rows after them.
        if length <= _TINY and offsets[row] + _TINY <= offsets[-1]:
            _rank(ranks, data, start, length, _TINY, descending)
            _place(out, ranks, data, start, _TINY, indices)
        else:
            _rank(ranks, data, start, length, length, descending)
            _place(out, ranks, data, start, length, indices)


@inlined
def _rank(ranks: Any, data: Any, start: Any, length: int, steps: int, descending: bool) -> None:
    for i in range(steps):
        rank = i
        for j in range(i):
            swapped = _ahead(data[start + uint64(i)], data[start + uint64(j)], descending) & (
                i < length
            )
            rank -= swapped
            ranks[j] += swapped
        ranks[i] = rank


@inlined
def _place(out: Any, ranks: Any, data: Any, start: Any, steps: int, indices: bool) -> None:
    for i in range(steps):
        if indices:
            out[start + uint64(ranks[i])] = i
        else:
            out[start + uint64(ranks[i])] = data[start + uint64(i)]
