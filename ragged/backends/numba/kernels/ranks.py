"""Kernels for top-k and quantiles, which select items by rank without sorting the whole row.

`q` points to the quantile, a float64 from 0 to 1. ``kernels/__init__.py`` describes the arguments
that all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .constants import LANES, LONGEST_RANK_SORTED, identity_of
from .decorators import Compiled, inlined
from .folds import max_run, min_run
from .runs import run_at
from .simd.arithmetic import (
    add,
    bits,
    choose,
    greater,
    greatest,
    higher,
    least,
    less,
    lower,
    unequal,
)
from .simd.memory import branchless_if, items_at, load, on_stack, prefetch_beyond, store
from .simd.vectors import address, append, ramp, read, repeated, write
from .sort import rank_among

_FIRST_PASS_LANES = 2 * LANES  # the number of lanes in the first pass of `top`
_MOST_COUNTED = LONGEST_RANK_SORTED  # candidates that `top` orders by counting their ranks
_COUNTED_ROOM = _MOST_COUNTED + LANES  # `append` writes a whole vector


@inlined
def _is_before(x: Any, y: Any, descending: bool) -> Any:
    """Return whether `x` sorts strictly before `y`. NaN sorts last in both directions."""
    return (x > y if descending else x < y) | ((y != y) & (x == x))


def top(dtype: DType, descending: bool) -> Compiled:
    """Write the positions of each row's k best items, in order. If `descending`, greater is better.

    `kept` holds the offsets of the result's rows, which give each row's k, and `most` is the
    greatest k. A first pass finds the best item that each SIMD lane sees. The k-th best of those is
    a threshold that few items reach, and only those *candidates* are put in order. Counting their
    ranks needs no branch on a value. An insertion sort takes over if they are many, or hold a NaN.
    """
    worst, size = identity_of("max" if descending else "min", dtype), dtype.itemsize
    int32 = np.int32
    better, loses, worst_of = (higher, less, least) if descending else (lower, greater, greatest)
    positions, finest = np.dtype(int32), identity_of("min" if descending else "max", dtype)

    def choose_from(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        kept: int, most: int, scratch: int,
    ) -> None:  # fmt: skip
        best, passed = items_at(scratch, dtype), items_at(scratch + 8 * most, positions)
        lane_values, worsts = on_stack(worst, _FIRST_PASS_LANES), repeated(worst, _FIRST_PASS_LANES)
        values, by_rank = on_stack(worst, _COUNTED_ROOM), on_stack(int32(0), _MOST_COUNTED)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            items, length = items_at(data + start * size, dtype), stop - start
            found = out + 8 * load(kept, row)
            count = min(load(kept, row + 1) - load(kept, row), length)
            threshold, candidates = worst, 0
            if 0 < count < _FIRST_PASS_LANES < length:
                bests, beaten, at = worsts, repeated(int32(0), _FIRST_PASS_LANES), 0
                while at + _FIRST_PASS_LANES < length:
                    prefetch_beyond(address(items, at))
                    bests, at = (
                        better(bests, read(items, at, _FIRST_PASS_LANES, worsts)),
                        at + _FIRST_PASS_LANES,
                    )
                bests = better(bests, read(items, at, length - at, worsts))
                write(lane_values, 0, _FIRST_PASS_LANES, bests)
                for lane in range(_FIRST_PASS_LANES):
                    beaten = choose(loses(bests, lane_values[lane]), add(beaten, 1), beaten)
                threshold = worst_of(choose(less(beaten, int32(count)), bests, finest))
            for at in range(0, length if count else 0, LANES):
                x = read(items, at, length - at, repeated(worst, LANES))
                own = min(length - at, LANES)
                # One bit is set for each of the `own` lanes whose item reaches the threshold.
                passing = ~bits(loses(x, threshold)) & (1 << own) - 1
                append(values, min(candidates, _MOST_COUNTED), x, passing)
                candidates = append(passed, candidates, add(ramp(x), int32(at)), passing)
            rivals = read(values, 0, candidates, repeated(worst, _MOST_COUNTED))
            if candidates <= _MOST_COUNTED and not bits(unequal(rivals, rivals)):
                for i in range(candidates):
                    by_rank[rank_among(rivals, values[i], i, descending)] = passed[i]
                for i in range(count):
                    store(found, i, by_rank[i])
                continue
            for i in range(candidates):
                x = items[passed[i]]
                if i < count or _is_before(x, best[count - 1], descending):
                    at = min(i, count - 1)
                    while at and _is_before(x, best[at - 1], descending):
                        best[at] = best[at - 1]
                        store(found, at, load(found, at - 1))
                        at -= 1
                    best[at] = x
                    store(found, at, passed[i])

    return choose_from


@inlined
def _split(items: Any, count: int, lows: Any, highs: Any) -> tuple[Any, int, int]:
    """Choose a pivot, and copy the lesser items to `lows` and the greater ones to `highs`.

    Return the pivot and the two counts. Either `lows` or `highs` may be the same memory as `items`.
    """
    # The pivot is the median of the first item, the last and a pseudo-random one. `chance` is a
    # 24-bit fraction, from one step of a linear congruential generator.
    chance = (count * 6364136223846793005 + 1442695040888963407) >> 33 & 0xFFFFFF
    a, b, c = items[0], items[chance * count >> 24], items[count - 1]
    pivot, fewer, more = max(min(a, b), min(max(a, b), c)), 0, 0
    for at in range(0, count, LANES):
        x = read(items, at, count - at, repeated(pivot, LANES))
        fewer = append(lows, fewer, x, bits(less(x, pivot)))
        more = append(highs, more, x, bits(greater(x, pivot)))
    return pivot, fewer, more


def ranked(dtype: DType) -> Compiled:
    """Write three values for each row: the two items around the quantile `q`, and the maximum.

    The maximum is NaN if the row holds a NaN. Quickselect narrows the row to one SIMD vector, in
    which each item's rank is found by counting the lesser items. `scratch` holds two buffers of
    `room` 8-byte elements.
    """
    lowest, highest, int32 = identity_of("max", dtype), identity_of("min", dtype), np.int32
    size = dtype.itemsize

    def select(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        q: int, room: int, scratch: int,
    ) -> None:  # fmt: skip
        lows, highs, lane_values = scratch, scratch + 8 * room, on_stack(lowest, LANES)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            pivot = above = peak = max_run(items_at(data, dtype), start, stop, lowest)
            source, count = data + start * size, stop - start if peak == peak else 0
            rank = int(max(count - 1, 0) * items_at(q, FLOAT64)[0])
            while count > LANES:
                sides = items_at(lows, dtype), items_at(highs, dtype)
                pivot, fewer, more = _split(items_at(source, dtype), count, sides[0], sides[1])
                if fewer <= rank < count - more:
                    if rank + 1 < count - more:
                        above = pivot
                    elif more:
                        above = min_run(sides[1], 0, more, highest)
                    break
                goes_down = rank < fewer
                above = pivot if goes_down else above
                rank -= branchless_if(goes_down, 0, count - more)
                source, count = (
                    branchless_if(goes_down, lows, highs),
                    branchless_if(goes_down, fewer, more),
                )
            if count <= LANES:
                x = read(items_at(source, dtype), 0, count, repeated(highest, LANES))
                smaller = repeated(int32(0), LANES)
                write(lane_values, 0, LANES, x)
                for lane in range(LANES):
                    smaller = choose(greater(x, lane_values[lane]), add(smaller, 1), smaller)
                pivot = greatest(choose(less(smaller, int32(rank + 1)), x, lowest))
                second = greatest(choose(less(smaller, int32(rank + 2)), x, lowest))
                above = second if rank + 1 < count else above
            to = items_at(out + 3 * row * size, dtype)
            to[0], to[1], to[2] = pivot, above, peak

    return select


def interpolate(source: DType, dtype: DType) -> Compiled:
    """Interpolate each row's quantile linearly, from the `three` values that `ranked` wrote.

    A row that is empty or holds a NaN gives NaN.
    """
    real = dtype.type

    def blend(out: int, three: int, offsets: int, q: int, first: int, last: int) -> None:
        items, part = items_at(three, source), items_at(q, FLOAT64)[0]
        for row in range(first, last):
            length, peak = load(offsets, row + 1) - load(offsets, row), items[3 * row + 2]
            place = max(length - 1, 0) * part
            low, high = real(items[3 * row]), real(items[3 * row + 1])
            share = place - np.floor(place)
            between = low * (real(1) - real(share)) + high * real(share)
            between = between if (share > 0) & (low != high) else low
            items_at(out, dtype)[row] = between if (length > 0) & (peak == peak) else np.nan

    return blend
