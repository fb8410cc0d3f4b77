"""Kernels for rolling windows and for filling gaps, where a result depends on earlier items.

A rolling window holds an item and the ``size - 1`` items before it in its row. `op` reduces each
window, and `average` divides a sum by the number of items in the window. ``kernels/__init__.py``
describes the arguments that all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT32, DType
from .constants import (
    LANES,
    NARROW_ROLLING,
    SHORT,
    identity_of,
)
from .decorators import Compiled, inlined
from .folds import STEPS
from .runs import copy_item
from .simd.arithmetic import (
    COMBINE,
    add,
    bits,
    choose,
    divide,
    equal,
    greater,
    higher,
    less,
    lower,
    subtract,
    unequal,
)
from .simd.memory import branchless_if, items_at, load, on_stack, prefetch_ahead, prevent_unrolling
from .simd.vectors import converted, ramp, read, repeated, write

_CACHED, _STEP = 2048, 32  # scalars in one buffer, and in one step of the main loop
_ROOM = NARROW_ROLLING + _CACHED + _STEP
_BYTE = np.dtype(np.uint8)


@inlined
def _within_windows(means: Any, values: Any, at: int, sizes: Any, size: int) -> Any:
    """Clamp float32 `means` to the range of their windows, which end at ``values[at:]``.

    Rounding can put a mean outside that range only if the items are nearly equal. The range is
    therefore found only if a mean is close to its window's last item, and differs from it.
    """
    low = high = last = read(values, at, _STEP, means)
    ratios = divide(means, last)
    is_close = bits(greater(ratios, np.float32(0.9998))) & bits(less(ratios, np.float32(1.0002)))
    if is_close & bits(unequal(means, last)):
        for back in range(1, size):
            x = choose(greater(sizes, np.int32(back)), read(values, at - back, _STEP, means), last)
            low, high = lower(low, x), higher(high, x)
        # An overflow stays infinite, so that a result does not depend on its neighbours.
        is_finite = equal(subtract(means, means), np.float32(0))
        means = choose(is_finite, lower(higher(means, low), high), means)
    return means


def rolling_narrow(op: str, source: DType, dtype: DType) -> Compiled:
    """Reduce each window directly, for scalars and a `size` of at most `NARROW_ROLLING`.

    The kernel first writes each item's position in its row to a buffer. That position says which
    earlier items are in the window, so the main loop needs no branch at the boundaries of rows.
    """
    combine, neutral, int32 = COMBINE[op], dtype.type(identity_of(op, dtype)), np.int32
    item, read_size = dtype.itemsize, source.itemsize
    may_average, is_clamped = op == "sum" and dtype.kind == "f", dtype == FLOAT32

    def roll(
        out: int, data: int, offsets: int, size: int, average: int, width: int, scratch: int,
        row: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        places, values = on_stack(int32(0), _ROOM), on_stack(neutral, _ROOM)
        rest, firsts = repeated(neutral, _STEP), ramp(repeated(neutral, LANES))
        for low in range(begin // item, end // item, _CACHED):
            count, lead = min(_CACHED, end // item - low), min(low, NARROW_ROLLING)
            items = items_at(data + (low - lead) * read_size, source)
            for i in range(lead + count):
                values[NARROW_ROLLING - lead + i] = items[i]
            while True:
                at, stop = load(offsets, row) - low, load(offsets, row + 1) - low
                own, at = add(firsts, int32(min(max(-at, 0), NARROW_ROLLING))), max(at, 0)
                while True:
                    write(places, at, LANES, own)
                    own, at = add(own, int32(LANES)), at + LANES
                    prevent_unrolling(at)
                    if at >= min(stop, count):
                        break
                if stop >= count:
                    break
                row += 1
            for i in range(0, count, _STEP):
                prefetch_ahead(data + (low + i) * read_size, _STEP * read_size)
                own_places = read(places, i, _STEP, ramp(rest))
                totals = read(values, NARROW_ROLLING + i, _STEP, rest)
                for back in range(1, size):
                    x = read(values, NARROW_ROLLING + i - back, _STEP, rest)
                    totals = combine(totals, choose(greater(own_places, int32(back - 1)), x, rest))
                if may_average and average:
                    sizes = lower(add(own_places, int32(1)), int32(size))
                    totals = divide(totals, converted(sizes, neutral))
                    if is_clamped:
                        totals = _within_windows(totals, values, NARROW_ROLLING + i, sizes, size)
                if count - i >= _STEP:
                    write(items_at(out, dtype), low + i, _STEP, totals)
                else:
                    write(items_at(out, dtype), low + i, count - i, totals)

    return roll


def rolling_by_blocks(op: str, source: DType, dtype: DType, scalars: bool) -> Compiled:
    """Reduce windows of any `size`, at a constant cost for each item.

    Each row is cut into blocks of `size` items, so that every window is a suffix of one block and a
    prefix of the next. A thread writes the blocks that start in its share. `scalars` means that
    `width` is 1.

    `scratch` has room for one item of running totals, and then for the suffixes of one block.
    Floats are summed in float64 and rounded once.
    """
    combine, neutral = STEPS[op], identity_of(op, dtype)
    working, read_size, written = neutral.dtype, source.itemsize, dtype.itemsize
    may_average, kept = op == "sum" and dtype.kind == "f", working.itemsize
    is_rounded = working != dtype

    def roll(
        out: int, data: int, offsets: int, size: int, average: int, width: int, scratch: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        width, totals = (
            (1, on_stack(neutral, 1)) if scalars else (width, items_at(scratch, working))
        )
        begin, end = begin // (width * written), end // (width * written)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            skipped = (begin - start + size - 1) // size * size if begin > start else 0
            for low in range(start + skipped, min(stop, end), size):
                high = min(low + size, stop)
                for k in range(width):
                    totals[k] = neutral
                earlier = size if low > start else 0
                for i in range(earlier - 1, -1, -1):  # the previous block's suffixes
                    suffix = items_at(scratch + (i + 1) * width * kept, working)
                    items = items_at(data + (low - size + i) * width * read_size, source)
                    for k in range(width if low + i < high else 0):
                        suffix[k] = totals[k]
                    for k in range(width):
                        totals[k] = combine(totals[k], items[k])
                for k in range(width):
                    totals[k] = neutral
                for t in range(low, high):
                    suffix = items_at(scratch + (t - low + 1) * width * kept, working)
                    to = items_at(out + t * width * written, dtype)
                    at, count = data + t * width * read_size, min(t - start + 1, size)
                    if not scalars:
                        prefetch_ahead(at, width * read_size)
                    # A reciprocal is quicker, and its error is far below float32's precision.
                    factor = 1 / count if average else 1.0
                    for k in range(width):
                        totals[k] = total = combine(totals[k], items_at(at, source)[k])
                        total = combine(suffix[k], total) if earlier else total
                        if is_rounded:
                            to[k] = total * factor
                        elif may_average and average:
                            to[k] = total / count
                        else:
                            to[k] = total

    return roll


def fill_gaps(word_bytes: int, sign: int) -> Compiled:
    """Replace each item that `gaps` flags by the nearest unflagged item before it in its row.

    If `sign` is -1 instead of 1, the nearest item after it is used. A gap that has no such item is
    copied unchanged.
    """

    def write(
        out: int, data: int, item: int, offsets: int, gaps: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, missing = word_bytes or item, items_at(gaps, _BYTE)
        begin, end = begin // item, end // item
        for i in range(first, last):
            row = i if sign > 0 else first + last - 1 - i
            start, stop = load(offsets, row), load(offsets, row + 1)
            low, high = max(start, begin), min(stop, end)
            at = low if sign > 0 else high - 1
            source = -1
            # The nearest unflagged item may lie in another thread's part of the row.
            for t in range(at - sign, start - 1 if sign > 0 else stop, -sign):
                if not missing[t]:
                    source = t
                    break
            # A short row takes a fixed number of steps. Later rows overwrite the excess.
            spills = word_bytes and (high - low <= SHORT) & (begin <= at + sign * (SHORT - 1) < end)
            for t in range(at, at + sign * (SHORT if spills else high - low), sign):
                source = branchless_if(missing[t] != 0, source, t)
                origin = branchless_if(source < 0, t, source)
                copy_item(out + t * item, data + origin * item, item, word_bytes)

    return write
