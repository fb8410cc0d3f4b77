"""Kernels that number the items of each row, and that look up positions within rows.

`picks` holds positions within rows, and a negative position counts from the row's end. `rows` holds
the offsets that divide `picks` into rows. ``kernels/__init__.py`` describes the arguments that all
kernels share.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import INT64
from .constants import SHORT
from .decorators import Compiled
from .runs import copy_item
from .simd.memory import branchless_if, items_at, load, prefetch, prevent_unrolling, store


def number(by_row: bool) -> Compiled:
    """Fill each row with the int64 sequence ``start, start + stride, ...``.

    The start is ``starts[row]`` or, if `by_row`, the row's number times the integer `starts`.
    """

    def write(
        out: int,
        offsets: int,
        starts: int,
        stride: int,
        first: int,
        last: int,
        begin: int,
        end: int,
    ) -> None:
        begin, end = begin >> 3, end >> 3
        for row in range(first, last):
            low, high = max(load(offsets, row), begin), min(load(offsets, row + 1), end)
            value = (row * starts if by_row else load(starts, row)) + (
                low - load(offsets, row)
            ) * stride
            to = items_at(out + 8 * low, INT64)
            if high - low <= SHORT and low + SHORT <= end:  # later rows overwrite the excess
                for t in range(SHORT):
                    to[t] = value + t * stride
            else:
                for t in range(high - low):
                    to[t] = value
                    value += stride

    return write


def locate() -> Compiled:
    """Convert each pick to an index into the flat data, or to -1 if it is outside its row."""

    def write(
        out: int, offsets: int, picks: int, rows: int, first: int, last: int, begin: int, end: int
    ) -> None:
        begin, end = begin >> 3, end >> 3
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            low, high = max(load(rows, row), begin), min(load(rows, row + 1), end)
            spills = high - low <= SHORT and low + SHORT <= end
            for t in range(low, low + SHORT if spills else high):
                at = load(picks, t) + (stop if load(picks, t) < 0 else start)
                store(out, t, at if (at >= start) & (at < stop) else -1)

    return write


def pick(word_bytes: int, one_each: bool) -> Compiled:
    """Copy the item at each pick. A pick outside its row gets `fill` and sets ``missed[0]`` to 1.

    `missed` may be None. If `one_each`, each row has exactly one pick, and `rows` is ignored.
    """

    def write(
        out: int, data: int, item: int, offsets: int, picks: int, rows: int, fill: int, missed: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, misses = word_bytes or item, False
        begin, end = begin // item, end // item
        for row in range(begin if one_each else first, end if one_each else last):
            items, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            if one_each:
                coming = min(row + 24, end - 1)
                prefetch(data + (load(offsets, coming) + load(picks, coming)) * item)
            low = row if one_each else max(load(rows, row), begin)
            for t in range(low, low + 1 if one_each else min(load(rows, row + 1), end)):
                # ``pick >> 63`` is all ones for a negative pick, so only those get `length` added.
                at = load(picks, t) + (length & load(picks, t) >> 63)
                inside = np.uint64(at) < np.uint64(length)
                source = branchless_if(inside, data + (items + at) * item, fill)
                copy_item(out + t * item, source, item, word_bytes)
                misses |= not inside
                prevent_unrolling(t)
        if misses and missed:
            store(missed, 0, 1)

    return write
