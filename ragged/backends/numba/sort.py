"""Sorting: short rows in Numba, and the rest by NumPy's SIMD sort on our threads."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import INT64, widened
from ..numpy.groups import by_length
from ..numpy.sort import sort_group
from .raw import kernel
from .schedule import read_only, row_shares

_SHORT = 16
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
        threads.run(
            lambda group: sort_group(out, keys, group, descending, indices, _sort_in_place),
            by_length(keys, offsets, _SHORT),
        )
    return out if indices else out.astype(data.dtype, copy=False)


def _sort_in_place(rows: np.ndarray) -> None:
    """A giant row is split about medians until every thread has a part."""
    if rows.shape[1] < GIANT:
        rows.sort()
        return
    parts = list(rows)
    while len(parts) < threads.get_num_threads() and len(parts[0]) >= GIANT:
        threads.run(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    threads.run(np.ndarray.sort, parts)


@kernel
def _sort_short(out: Any, data: Any, offsets: np.ndarray, descending: bool, indices: bool) -> None:
    """Each item goes to its rank, which is counted without a branch on any value."""
    for row in range(len(offsets) - 1):
        start, length = uint64(offsets[row]), offsets[row + 1] - offsets[row]
        if length > _SHORT:
            continue
        for i in range(length):
            x, rank = data[start + uint64(i)], 0
            for j in range(length):
                y = data[start + uint64(j)]
                ahead = (y > x if descending else y < x) | ((x != x) & (y == y))
                tied = (y == x) | ((x != x) & (y != y))
                rank += ahead | (tied & (j < i))
            if indices:
                out[start + uint64(rank)] = i
            else:
                out[start + uint64(rank)] = x
