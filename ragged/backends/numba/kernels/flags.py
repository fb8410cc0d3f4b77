"""Counting flags, and keeping what they mark. Any byte but 0 is true."""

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
_CACHED = 1 << 14  # flags


@inlined
def _bits_of_a_few(flags: int, start: int, stop: int) -> int:
    word = 0
    for i in range(start, stop):
        word |= int(items_at(flags, _BYTE)[i] != 0) << i - start
    return word


def pack_bits() -> Compiled:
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
                    word = _bits_of_a_few(flags, 64 * i, count)
                prefetch_beyond(flags + 64 * i)
                store(words, 2 * i, word)
                store(words, 2 * i + 1, total)
                total += count_bits(word)
            store(totals, block, total)

    return pack


@inlined
def _set_before(words: int, blocks: int, at: int) -> int:
    own = count_bits(load(words, 2 * (at >> 6)) & (1 << (at & 63)) - 1)
    return load(blocks, (at >> 6) // FLAG_BLOCK_WORDS) + load(words, 2 * (at >> 6) + 1) + own


def count_in_rows(running: bool) -> Compiled:
    def count(
        out: int, words: int, blocks: int, offsets: int, first: int, last: int
    ) -> tuple[int, int]:
        before, least, greatest = _set_before(words, blocks, load(offsets, first)), HUGE, 0
        for row in range(first, last):
            through = _set_before(words, blocks, load(offsets, row + 1))
            store(out, row + running, through if running else through - before)
            least, greatest = min(least, through - before), max(greatest, through - before)
            before = through
        return least, greatest

    return count


def compress(lane: int, indices: bool) -> Compiled:
    """Small items go eight at a time, so that no branch depends on a flag."""
    word = np.dtype(f"i{lane or 1}")
    zero = word.type(0)

    def keep(
        out: int, data: int, item: int, flags: int, first: int, last: int, found: int, most: int
    ) -> None:
        item, falses, zeros = lane or item, repeated(_FALSE, LANES), repeated(zero, LANES)
        for i in range(first, last, LANES):
            if i + LANES <= last:
                kept = bits(unequal(read(items_at(flags, _BYTE), i, LANES, falses), falses))
            else:
                kept = _bits_of_a_few(flags, i, last)
            if lane and (found + LANES <= most) & (i + LANES <= last):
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
                    copy_item(out + found * item, data + (i + lowest_bit(kept)) * item, item, lane)
                found, kept = found + 1, kept & kept - 1

    return keep


def where(lane: int, x_varies: bool, y_varies: bool) -> Compiled:
    word = np.dtype(f"i{lane}")

    def choose(out: int, flags: int, x: int, y: int, first: int, last: int) -> None:
        to, xs, ys = items_at(out, word), items_at(x, word), items_at(y, word)
        a, b = xs[0], ys[0]
        for i in range(first, last):
            a, b = xs[i] if x_varies else a, ys[i] if y_varies else b
            to[i] = a if items_at(flags, _BYTE)[i] else b

    return choose


def run_starts(dtype: DType) -> Compiled:
    """Compare many rows at once, then set the flag of each one's first item."""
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
