"""Kernels that gather and scatter items, search sorted values, and find the range of indices.

Except in `search_rows`, `first` and `last` bound the indices, keys or values that one call handles.
``kernels/__init__.py`` describes the other arguments that kernels share.
"""

from __future__ import annotations

from typing import Any

from ....basics.dtypes import INT64, DType
from .constants import LANES, SEARCH_COST
from .decorators import Compiled, inlined
from .runs import copy_item
from .simd.arithmetic import bits, less
from .simd.memory import count_bits, items_at, load, on_stack, prefetch_ahead, store
from .simd.vectors import address, read

# `searchsorted` prefetches the values ahead only if successive results are closer than this.
_NEAR = 384
_TOGETHER = 8  # keys that `search_rows` looks for at once
_STRETCH = 256  # values between prefetches


def gather(word_bytes: int) -> Compiled:
    """Set ``out[i] = data[indices[i]]``, without a bounds check."""

    def copy(out: int, data: int, indices: int, item: int, first: int, last: int) -> None:
        item = word_bytes or item
        for i in range(first, last):
            copy_item(out + i * item, data + load(indices, i) * item, item, word_bytes)

    return copy


def scatter(word_bytes: int) -> Compiled:
    """Set ``out[indices[i]] = values[i]``, skipping indices outside ``range(count)``."""

    def copy(
        out: int, values: int, indices: int, item: int, count: int, first: int, last: int
    ) -> None:
        item = word_bytes or item
        for i in range(first, last):
            if 0 <= load(indices, i) < count:
                copy_item(out + load(indices, i) * item, values + i * item, item, word_bytes)

    return copy


def searchsorted() -> Compiled:
    """For each key, count how many of the `count` sorted int64 `values` are less than it.

    Keys are mostly in order, so each search starts from the previous result, in doubling steps.
    """

    def search(out: int, values: int, count: int, keys: int, first: int, last: int) -> None:
        low, before = 0, load(keys, first) if first < last else 0
        for i in range(first, last):
            key, left = load(keys, i), LANES
            low, before = low if key >= before else 0, key
            start = low
            while low + left <= count and load(values, low + left - 1) < key:
                low, left = low + left, 2 * left
            left = min(left, count - low)
            while left > LANES:
                half = left >> 1
                low, left = low + (left - half) * (load(values, low + half) < key), half
            low += count_bits(bits(less(read(items_at(values, INT64), low, left, key), key)))
            store(out, i, low)
            prefetch_ahead(values + 8 * start, 8 * (low - start) * (low - start < _NEAR))

    return search


def search_rows(dtype: DType, right: bool) -> Compiled:
    """Find by binary search where each key belongs in its sorted row. NaN sorts last.

    `rows` holds the offsets that divide `keys` into rows. If `right`, a key goes after equal items.
    `begin` and `end` are indices of keys, multiplied by `SEARCH_COST`.
    """

    def search(
        out: int, data: int, offsets: int, keys: int, rows: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        for row in range(first, last):
            items = items_at(data + load(offsets, row) * size, dtype)
            length = load(offsets, row + 1) - load(offsets, row)
            i = max(load(rows, row), begin // SEARCH_COST)
            stop = min(load(rows, row + 1), end // SEARCH_COST)
            while i + _TOGETHER <= stop:
                _search_together(out, items, length, items_at(keys, dtype), i, _TOGETHER, right)
                i += _TOGETHER
            while i < stop:
                _search_together(out, items, length, items_at(keys, dtype), i, 1, right)
                i += 1

    size = dtype.itemsize
    return search


@inlined
def _search_together(
    out: int, items: Any, length: int, keys: Any, at: int, count: int, right: bool
) -> None:
    """Search one row for the `count` keys from `at`, in step, so that their reads overlap."""
    lows, left = on_stack(0, _TOGETHER), length
    for k in range(count):
        lows[k] = 0
    while left:  # no branch in this loop depends on a value
        half = left >> 1
        for k in range(count):
            x, key = items[lows[k] + half], keys[at + k]
            before = (x <= key) | (key != key) if right else (x < key) | ((key != key) & (x == x))
            lows[k] += before * (left - half)
        left = half
    for k in range(count):
        store(out, at + k, lows[k])


def count_distinct() -> Compiled:
    """Count the distinct numbers in ``range(count)`` among the `count` int64 `indices`.

    `seen` is zeroed memory with one bit for each number, which is small enough to stay in cache.
    """

    def mark(seen: int, indices: int, count: int) -> int:
        for i in range(count):
            index = load(indices, i)
            if 0 <= index < count:
                store(seen, index >> 6, load(seen, index >> 6) | 1 << (index & 63))
        found = 0
        for word in range((count + 63) >> 6):
            found += count_bits(load(seen, word))
        return found

    return mark


def extremes(dtype: DType, ordered: bool) -> Compiled:
    """Return the least and the greatest of ``values[first:last]``.

    If `ordered`, the values should never decrease. If they do, -1 is returned as the least.
    """
    size = dtype.itemsize

    def survey(values: int, first: int, last: int) -> tuple[int, int]:
        items, falls = items_at(values, dtype), False
        least, greatest = items[first], items[last - 1]
        for low in range(max(first, 1) if ordered else first, last, _STRETCH):
            prefetch_ahead(address(items, low), _STRETCH * size)
            for i in range(low, min(low + _STRETCH, last)):
                if ordered:
                    falls |= items[i] < items[i - 1]
                else:
                    least, greatest = min(least, items[i]), max(greatest, items[i])
        return -1 if falls else least, greatest

    return survey
