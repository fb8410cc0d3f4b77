"""Kernels that count flags, select items by flags, and flag the starts of runs of equal values.

A *flag* is one byte, and any value but 0 is true. ``kernels/__init__.py`` describes the arguments
that kernels share.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import DType
from ....basics.layouts import HUGE
from .constants import (
    FLAG_BLOCK_WORDS,
    LANES,
)
from .decorators import Compiled, inlined
from .runs import copy_item
from .simd.arithmetic import add, bits, unequal
from .simd.memory import count_bits, items_at, load, lowest_bit, prefetch_beyond, store
from .simd.vectors import append, converted, ramp, read, repeated

_BYTE, _FALSE = np.dtype(np.uint8), np.uint8(0)
_CACHED = 1 << 14  # this many flags are written at a time, so that they stay in the cache


@inlined
def _flags_as_bits(flags: int, start: int, stop: int) -> int:
    """Return ``flags[start:stop]``, at most 64 flags, as the bits of an integer."""
    word = 0
    for i in range(start, stop):
        word |= int(items_at(flags, _BYTE)[i] != 0) << i - start
    return word


def pack_bits() -> Compiled:
    """Pack `count` flags into 64-bit words, for the blocks in ``range(first, last)``.

    A block is `FLAG_BLOCK_WORDS` words. `words` receives pairs: a word, and the number of true
    flags before it in its block. `totals` receives the number of true flags in each block.
    """

    def pack(words: int, totals: int, flags: int, count: int, first: int, last: int) -> None:
        falses = repeated(_FALSE, 64)
        for block in range(first, last):
            total = 0
            for i in range(
                block * FLAG_BLOCK_WORDS, min((block + 1) * FLAG_BLOCK_WORDS, count // 64 + 1)
            ):
                if 64 * i + 64 <= count:
                    word = bits(unequal(read(items_at(flags, _BYTE), 64 * i, 64, falses), falses))
                else:
                    word = _flags_as_bits(flags, 64 * i, count)
                prefetch_beyond(flags + 64 * i)
                store(words, 2 * i, word)
                store(words, 2 * i + 1, total)
                total += count_bits(word)
            store(totals, block, total)

    return pack


@inlined
def _count_before(words: int, blocks: int, at: int) -> int:
    """Return the number of true flags before position `at`."""
    # ``at >> 6`` is the word that holds flag `at`, and the mask keeps the bits below that flag.
    own = count_bits(load(words, 2 * (at >> 6)) & (1 << (at & 63)) - 1)
    return load(blocks, (at >> 6) // FLAG_BLOCK_WORDS) + load(words, 2 * (at >> 6) + 1) + own


def count_in_rows(running: bool) -> Compiled:
    """Count the true flags in each row, and return the least and the greatest count.

    `words` comes from `pack_bits`, and `blocks` holds the number of true flags before each block.
    If `running`, ``out[row + 1]`` receives the cumulative count, so that `out` can serve as
    offsets.
    """

    def count(
        out: int, words: int, blocks: int, offsets: int, first: int, last: int
    ) -> tuple[int, int]:
        before, least, greatest = _count_before(words, blocks, load(offsets, first)), HUGE, 0
        for row in range(first, last):
            through = _count_before(words, blocks, load(offsets, row + 1))
            store(out, row + running, through if running else through - before)
            least, greatest = min(least, through - before), max(greatest, through - before)
            before = through
        return least, greatest

    return count


def compress(word_bytes: int, indices: bool) -> Compiled:
    """Copy the items in ``data[first:last]`` whose flags are true to ``out[found:most]``.

    If `indices`, their indices are written instead. Items of 1, 2, 4 or 8 bytes are handled eight
    at a time, so that no branch depends on a flag.
    """
    word = np.dtype(f"i{word_bytes or 1}")
    zero = word.type(0)

    def keep(
        out: int, data: int, item: int, flags: int, first: int, last: int, found: int, most: int
    ) -> None:
        item, falses, zeros = word_bytes or item, repeated(_FALSE, LANES), repeated(zero, LANES)
        for i in range(first, last, LANES):
            if i + LANES <= last:
                kept = bits(unequal(read(items_at(flags, _BYTE), i, LANES, falses), falses))
            else:
                kept = _flags_as_bits(flags, i, last)
            if word_bytes and (found + LANES <= most) & (i + LANES <= last):
                if indices:
                    values = add(converted(ramp(zeros), zero), i)
                else:
                    prefetch_beyond(data + i * item)
                    values = read(items_at(data, word), i, LANES, zeros)
                found = append(items_at(out, word), found, values, kept)
                continue
            while (kept != 0) & (found < most):
                if indices:
                    store(out, found, i + lowest_bit(kept))
                else:
                    copy_item(
                        out + found * item, data + (i + lowest_bit(kept)) * item, item, word_bytes
                    )
                found, kept = found + 1, kept & kept - 1  # clears the lowest set bit

    return keep


def where(word_bytes: int, x_varies: bool, y_varies: bool) -> Compiled:
    """Set ``out[i] = x[i] if flags[i] else y[i]``. An operand that does not vary is one scalar."""
    word = np.dtype(f"i{word_bytes}")

    def choose(out: int, flags: int, x: int, y: int, first: int, last: int) -> None:
        to, xs, ys = items_at(out, word), items_at(x, word), items_at(y, word)
        a, b = xs[0], ys[0]
        for i in range(first, last):
            a, b = xs[i] if x_varies else a, ys[i] if y_varies else b
            to[i] = a if items_at(flags, _BYTE)[i] else b

    return choose


def run_starts(dtype: DType) -> Compiled:
    """Flag each item that starts a row or differs from the item before it. NaNs count as equal.

    The kernel compares neighbours across many rows at once, and then flags each row's first item.
    `begin` and `end` are byte positions in `data`.
    """
    size = dtype.itemsize

    def mark(out: int, data: int, offsets: int, row: int, last: int, begin: int, end: int) -> None:
        for low in range(begin // size, end // size, _CACHED):
            high, start = min(low + _CACHED, end // size), max(low, 1)
            to, items = items_at(out + start, _BYTE), items_at(data + (start - 1) * size, dtype)
            for i in range(high - start):
                x, y = items[i], items[i + 1]
                to[i] = (x != y) & ((x == x) | (y == y))
            while row < last and load(offsets, row) < high:
                if load(offsets, row) >= low:
                    items_at(out, _BYTE)[load(offsets, row)] = 1
                row += 1

    return mark
