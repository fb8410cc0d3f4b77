"""Kernels for a stable radix sort of rows that are too long for NumPy's sorting networks.

The sort moves the items' bits unchanged, as unsigned *words* of `size` bytes. Each pass computes a
word's sort key afresh, from the three uint64 masks in `order`: the bits to flip, the bits of
infinity (0 for integers), and the sign bit. ``kernels/__init__.py`` describes the arguments that
all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import int64, uint64

from ....basics.dtypes import DType
from .constants import RADIX_BITS
from .decorators import Compiled, inlined
from .simd.memory import items_at, load, memcpy, store

_WIDE_FROM = 4096  # rows of at least this many items use digits of RADIX_BITS bits, not 8
_UINT64 = np.dtype(np.uint64)


@inlined
def _pass(
    places: int, bits: int, shift: int, order: int, count: int,
    words: Any, indices: int, to: Any, indices_to: int, moving: bool,
) -> None:  # fmt: skip
    """Increment ``places[digit]`` for each of `count` words. A digit is `bits` bits at `shift`.

    If `moving`, each word is also stored in `to`, at the position that its counter held, and its
    entry in `indices`, if there is one, is stored in `indices_to`.
    """
    masks = items_at(order, _UINT64)
    flip, infinity, sign, last = masks[0], masks[1], masks[2], uint64((1 << bits) - 1)
    for i in range(count):
        key = uint64(words[i])
        if infinity:  # for floats, -0.0 and 0.0 get the same key, and NaN sorts last
            size = key & ~sign
            key = sign - size if key & sign else sign + size
            key = ~flip if size > infinity else key
        digit = ((key ^ flip) >> uint64(shift)) & last
        place = load(places, digit)
        store(places, digit, place + 1)
        if moving:
            to[place] = words[i]
            if indices:
                store(indices_to, place, load(indices, i))


def sort_rows(size: int) -> Compiled:
    """Sort each row. The result is the sorted values if `indices` is 0, or else their positions.

    `here` and `indices` are scratch space for two copies of the longest row, which has `longest`
    items. `counts` is scratch space for one counter for each value of a digit.
    """
    word = np.dtype(f"u{size}")

    def sort(
        out: int, data: int, starts: int, stops: int, order: int, counts: int, here: int,
        indices: int, longest: int, first: int, last: int,
    ) -> None:  # fmt: skip
        there, other_indices = here + longest * size, indices and indices + longest * 8
        for row in range(first, last):
            start, length = load(starts, row), load(stops, row) - load(starts, row)
            bits, shift = RADIX_BITS if length >= _WIDE_FROM else 8, 0
            memcpy(here, data + start * size, length * size)
            for i in range(length if indices else 0):
                store(indices, i, i)
            while shift < 8 * size:
                words, to = items_at(here, word), items_at(there, word)
                for digit in range(1 << bits):
                    store(counts, digit, 0)
                _pass(counts, bits, shift, order, length, words, 0, to, 0, False)
                total = most = 0
                for digit in range(1 << bits):
                    count = load(counts, digit)
                    store(counts, digit, total)
                    total, most = total + count, max(most, count)
                if most < length:  # otherwise all items have the same digit, and none moves
                    _pass(
                        counts, bits, shift, order, length, words, indices, to, other_indices, True
                    )
                    here, there, indices, other_indices = there, here, other_indices, indices
                shift += bits
            item = 8 if indices else size
            memcpy(out + start * item, indices or here, length * item)

    return sort


def one_pass(size: int) -> Compiled:
    """Run `_pass` on one thread's part of a very long row. If `to` is 0, it only counts digits."""
    word = np.dtype(f"u{size}")

    def run(
        places: int, shift: int, order: int, count: int, words: int, indices: int, to: int,
        indices_to: int,
    ) -> None:  # fmt: skip
        source, target = items_at(words, word), items_at(to, word)
        _pass(places, RADIX_BITS, shift, order, count, source, indices, target, indices_to, to != 0)

    return run


def by_counting(dtype: DType) -> Compiled:
    """One thread's part of a counting sort, which needs a single digit for the whole integer key.

    A key's digit is ``(key - origin) * sign``. This increments ``places[digit]`` for each key from
    `first` to `last`. Unless `out` is 0, it also stores the key's index where that counter pointed.
    """

    def run(
        places: int, out: int, data: int, origin: int, sign: int, first: int, last: int
    ) -> None:
        keys = items_at(data, dtype)
        for i in range(first, last):
            digit = int64(uint64(int64(keys[i])) - uint64(origin)) * sign
            place = load(places, digit)
            store(places, digit, place + 1)
            if out:
                store(out, place, i)

    return run
