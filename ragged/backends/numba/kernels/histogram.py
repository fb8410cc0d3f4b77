"""Kernels that add into bins: histograms of rows, and sums across rows at each position.

``kernels/__init__.py`` describes the arguments that kernels share.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import FLOAT64, INT64, DType
from .constants import LANES
from .decorators import Compiled
from .runs import run_at
from .simd.arithmetic import add, choose, equal, less, total
from .simd.memory import items_at, load, prefetch, prefetch_beyond, prevent_unrolling, store
from .simd.vectors import converted, ramp, read, repeated, write


def count(dtype: DType) -> Compiled:
    """Count how often each integer in ``range(size)`` occurs in each row.

    A value outside that range sets ``missed[0]`` to 1, and the result is then invalid.
    """
    item = dtype.itemsize

    def count(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        size: int, missed: int,
    ) -> None:  # fmt: skip
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            bins = items_at(out + 8 * row * size, INT64)
            items = items_at(data + start * item, dtype)
            for k in range(size):
                bins[k] = 0
            for t in range(stop - start):
                # A negative value becomes huge as unsigned, so one comparison checks both bounds.
                key = np.uint64(np.int64(items[t]))
                if key >= np.uint64(size):
                    store(missed, 0, 1)
                    return
                bins[key] += 1

    return count


def count_in_lanes(dtype: DType, n: int) -> Compiled:
    """Like `count`, for at most `n` bins, each of which is one lane of a SIMD vector.

    The counts stay in registers, so no increment waits for the previous one to reach memory.
    """
    key, item, zero = np.int64 if dtype.itemsize == 8 else np.int32, dtype.itemsize, np.int32(0)

    def count(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        size: int, missed: int,
    ) -> None:  # fmt: skip
        items, zeros, ones = items_at(data, dtype), repeated(zero, n), repeated(np.int32(1), n)
        bins, is_bin = converted(ramp(zeros), key(0)), less(ramp(zeros), np.int32(size))
        for row in range(first, last):
            (at, stop), counts = run_at(starts, stops, longest, row), zeros
            length = stop - at
            while stop - at >= LANES:
                prefetch_beyond(data + at * item)
                for t in range(LANES):
                    counts = add(counts, choose(equal(bins, key(items[at + t])), ones, zero))
                at += LANES
            for t in range(at, stop):
                counts = add(counts, choose(equal(bins, key(items[t])), ones, zero))
                prevent_unrolling(t)
            if (last - row) * size >= n:  # the following rows overwrite the excess
                write(items_at(out, INT64), row * size, n, counts)
            else:
                write(items_at(out, INT64), row * size, size, counts)
            if total(choose(is_bin, counts, zero)) != length:
                store(missed, 0, 1)

    return count


def add_rows(source: DType, dtype: DType) -> Compiled:
    """Set ``out[p]`` to the sum of item ``p`` of every row, for ``p`` in ``range(low, high)``.

    Such a range of positions is a *band*. `rows` is the number of rows in `starts` and `stops`.
    """
    working, size = FLOAT64 if dtype.kind == "f" else dtype, source.itemsize
    zero = working.type(0)

    def add_rows(
        out: int, data: int, width: int, starts: int, stops: int, rows: int, low: int, high: int,
        scratch: int,
    ) -> None:  # fmt: skip
        totals, count = items_at(scratch, working), (high - low) * width
        zeros = repeated(zero, LANES)
        for k in range(count):
            totals[k] = 0
        for row in range(rows):
            at = data + (load(starts, row) + low) * width * size
            own = min((load(stops, row) - load(starts, row) - low) * width, count)
            items, k = items_at(at, source), 0
            while own - k > LANES:
                prefetch(at + k * size + 1024)  # a longer distance would reach into another band
                x = read(items, k, LANES, zeros)
                write(totals, k, LANES, add(read(totals, k, LANES, zeros), x))
                k += LANES
            x = read(items, k, own - k, zeros)
            write(totals, k, LANES, add(read(totals, k, LANES, zeros), x))
        for k in range(count):
            items_at(out, dtype)[low * width + k] = totals[k]

    return add_rows
