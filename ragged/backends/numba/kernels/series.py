"""Each item from those before it: moving windows, and filled gaps."""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import DType
from .constants import (
    LANES,
    NARROW_ROLLING,
    SHORT,
    identity_of,
)
from .decorators import Compiled
from .folds import STEPS
from .runs import copy_item
from .simd.arithmetic import COMBINE, add, choose, divide, greater, lower
from .simd.memory import items_at, keep_rolled, load, on_stack, prefetch_ahead, unguessed
from .simd.vectors import converted, ramp, read, repeated, write

_CACHED, _STEP = 2048, 32  # scalars
_ROOM = NARROW_ROLLING + _CACHED + _STEP
_BYTE = np.dtype(np.uint8)


def rolling_narrow(op: str, source: DType, dtype: DType) -> Compiled:
    """Each item's position says which of its neighbours count, so rows cost no branch."""
    combine, neutral, int32 = COMBINE[op], dtype.type(identity_of(op, dtype)), np.int32
    item, read_size = dtype.itemsize, source.itemsize
    may_average = op == "sum" and dtype.kind == "f"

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
                    keep_rolled(at)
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
                if count - i >= _STEP:
                    write(items_at(out, dtype), low + i, _STEP, totals)
                else:
                    write(items_at(out, dtype), low + i, count - i, totals)

    return roll


def rolling_by_blocks(op: str, source: DType, dtype: DType, scalars: bool) -> Compiled:
    """With rows cut into blocks of `size`, a window is the end of one and the start of the next."""
    combine, neutral = STEPS[op], dtype.type(identity_of(op, dtype))
    read_size, written = source.itemsize, dtype.itemsize
    may_average = op == "sum" and dtype.kind == "f"

    def roll(
        out: int, data: int, offsets: int, size: int, average: int, width: int, scratch: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        width, totals = (1, on_stack(neutral, 1)) if scalars else (width, items_at(scratch, dtype))
        begin, end = begin // (width * written), end // (width * written)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            skipped = (begin - start + size - 1) // size * size if begin > start else 0
            for low in range(start + skipped, min(stop, end), size):
                high = min(low + size, stop)
                for k in range(width):
                    totals[k] = neutral
                earlier = size if low > start else 0
                for t in range(low + earlier - 1, low - 1, -1):  # the ends of the block before
                    to = items_at(out + t * width * written, dtype)
                    items = items_at(data + (t - size) * width * read_size, source)
                    for k in range(width if t < high else 0):
                        to[k] = totals[k]
                    for k in range(width):
                        totals[k] = combine(totals[k], items[k])
                for k in range(width):
                    totals[k] = neutral
                for t in range(low, high):
                    to = items_at(out + t * width * written, dtype)
                    at = data + t * width * read_size
                    if not scalars:
                        prefetch_ahead(at, width * read_size)
                    for k in range(width):
                        totals[k] = combine(totals[k], items_at(at, source)[k])
                        to[k] = combine(to[k] if low > start else neutral, totals[k])
                    for k in range(width if may_average and average else 0):
                        to[k] /= type(neutral)(min(t - start + 1, size))

    return roll


def fill_gaps(lane: int, sign: int) -> Compiled:
    """`sign` is the direction."""

    def write(
        out: int, data: int, item: int, offsets: int, gaps: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, missing = lane or item, items_at(gaps, _BYTE)
        begin, end = begin // item, end // item
        for i in range(first, last):
            row = i if sign > 0 else first + last - 1 - i
            start, stop = load(offsets, row), load(offsets, row + 1)
            low, high = max(start, begin), min(stop, end)
            at = low if sign > 0 else high - 1
            source = -1
            for t in range(at - sign, start - 1 if sign > 0 else stop, -sign):  # in another share
                if not missing[t]:
                    source = t
                    break
            # A short row spills into the next ones, which are written after it.
            spills = lane and (high - low <= SHORT) & (begin <= at + sign * (SHORT - 1) < end)
            for t in range(at, at + sign * (SHORT if spills else high - low), sign):
                source = unguessed(missing[t] != 0, source, t)
                origin = unguessed(source < 0, t, source)
                copy_item(out + t * item, data + origin * item, item, lane)

    return write
