"""Sorting: short rows by rank, medium ones by NumPy's SIMD networks, long ones by radix."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import INT64, DType
from .constants import (
    LONGEST_RANK_SORTED,
)
from .decorators import Compiled, inlined
from .simd.memory import items_at, load, on_stack

_TINY = 5


def sort_short(dtype: DType, descending: bool, indices: bool) -> Compiled:
    """Each item goes to its rank, which is counted without a branch on any value."""
    result = INT64 if indices else dtype

    def sort(out: int, data: int, offsets: int, first: int, last: int) -> None:
        to, items, end = items_at(out, result), items_at(data, dtype), load(offsets, last)
        for row in range(first, last):
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            # The tiniest rows take a fixed number of steps too, spilling into the rows after them.
            if length <= _TINY and start + _TINY <= end:
                _place_by_rank(to, items, start, length, _TINY, descending, indices)
            elif length <= LONGEST_RANK_SORTED:
                _place_by_rank(to, items, start, length, length, descending, indices)

    return sort


@inlined
def _place_by_rank(
    to: Any, items: Any, start: int, length: int, steps: int, descending: bool, indices: bool
) -> None:
    ranks = on_stack(np.int32(0), LONGEST_RANK_SORTED)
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
