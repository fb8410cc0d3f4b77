"""A stable radix sort, for rows too long for NumPy's sorting networks.

It moves the items' own bits, as unsigned words, and works out each one's key as it goes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from .constants import RADIX_BITS
from .decorators import Compiled, inlined
from .simd.memory import items_at, load, memcpy, store

_WIDE_FROM = 4096
_UINT64 = np.dtype(np.uint64)


@inlined
def _pass(
    places: int, bits: int, shift: int, order: int, count: int,
    words: Any, indices: int, to: Any, indices_to: int, moving: bool,
) -> None:  # fmt: skip
    """Step each word's place, by its digit. If `moving`, put it there, with any index."""
    masks = items_at(order, _UINT64)
    flip, infinity, sign, last = masks[0], masks[1], masks[2], uint64((1 << bits) - 1)
    for i in range(count):
        key = uint64(words[i])
        if infinity:  # zeros tie, and NaN is last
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
    """Writes indices if there is spare room for them, or else values."""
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
                if most < length:
                    _pass(
                        counts, bits, shift, order, length, words, indices, to, other_indices, True
                    )
                    here, there, indices, other_indices = there, here, other_indices, indices
                shift += bits
            item = 8 if indices else size
            memcpy(out + start * item, indices or here, length * item)

    return sort


def one_pass(size: int) -> Compiled:
    """Only counts, if there is nowhere to move words to."""
    word = np.dtype(f"u{size}")

    def run(
        places: int, shift: int, order: int, count: int, words: int, indices: int, to: int,
        indices_to: int,
    ) -> None:  # fmt: skip
        source, target = items_at(words, word), items_at(to, word)
        _pass(places, RADIX_BITS, shift, order, count, source, indices, target, indices_to, to != 0)

    return run
