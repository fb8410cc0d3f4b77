"""The kernel that sorts short rows, by computing the *rank* of each item: its sorted position.

The launcher sorts medium rows with NumPy's SIMD sorting networks, and long rows with the kernels in
`radix`. ``kernels/__init__.py`` describes the arguments that kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import INT64, DType
from .constants import LONGEST_RANK_SORTED, identity_of
from .decorators import Compiled, inlined
from .simd.arithmetic import bits, equal, greater, less, unequal
from .simd.memory import count_bits, items_at, load, on_stack
from .simd.vectors import read, repeated

_TINY = 5  # rows of up to this many items are sorted in a fixed number of steps


@inlined
def rank_among(rivals: Any, x: Any, lane: int, descending: bool) -> int:
    """Return where a stable sort puts `x`, which is in `lane` of `rivals`. No lane may be NaN."""
    ahead = bits(greater(rivals, x)) if descending else bits(less(rivals, x))
    return count_bits(ahead | bits(equal(rivals, x)) & (1 << lane) - 1)


def sort_short(dtype: DType, descending: bool, indices: bool) -> Compiled:
    """Sort each row of up to `LONGEST_RANK_SORTED` items, and skip longer rows.

    If `indices`, the result holds positions in the row instead of values. Ranks are counted by
    comparing every pair of items, so that no branch depends on a value.
    """
    result, worst = INT64 if indices else dtype, identity_of("max" if descending else "min", dtype)

    def sort(out: int, data: int, offsets: int, first: int, last: int) -> None:
        to, items, end = items_at(out, result), items_at(data, dtype), load(offsets, last)
        for row in range(first, last):
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            # A tiny row takes a fixed number of steps. Later rows overwrite the excess.
            if length <= _TINY and start + _TINY <= end:
                _place_by_rank(to, items, start, length, _TINY, descending, indices)
            elif length <= LONGEST_RANK_SORTED:
                rivals = read(items, start, length, repeated(worst, LONGEST_RANK_SORTED))
                if bits(unequal(rivals, rivals)):  # a NaN
                    _place_by_rank(to, items, start, length, length, descending, indices)
                    continue
                for i in range(length):
                    rank = rank_among(rivals, items[start + i], i, descending)
                    if indices:
                        to[start + rank] = i
                    else:
                        to[start + rank] = items[start + i]

    return sort


@inlined
def _place_by_rank(
    to: Any, items: Any, start: int, length: int, steps: int, descending: bool, indices: bool
) -> None:
    """Sort the row of `length` items at `start`, stably and with NaN last.

    `steps` items are read and written. Any beyond `length` keep their places.
    """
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
