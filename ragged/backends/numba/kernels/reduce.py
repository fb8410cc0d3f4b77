"""`reduce` in Numba."""

from __future__ import annotations

from .decorators import Compiled
from .runs import copy_item
from .simd.memory import load, unguessed


def fill_empty_rows(lane: int) -> Compiled:
    def mend(out: int, offsets: int, fill: int, item: int, first: int, last: int) -> None:
        for row in range(first, last):
            to, is_empty = out + row * item, load(offsets, row) == load(offsets, row + 1)
            if lane or is_empty:
                copy_item(to, unguessed(is_empty, fill, to), item, lane)

    return mend
