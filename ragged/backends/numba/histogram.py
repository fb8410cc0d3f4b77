"""Adding into bins: counts of values, and sums position by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, DType, widened
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty
from .columns import lanes_for
from .compiling import Compiled, Kernel
from .schedule import Runs, long_rows, piece_size, run_at
from .simd.arithmetic import add, choose, equal, less, total
from .simd.memory import items_at, keep_rolled, load, prefetch, prefetch_beyond, store
from .simd.vectors import LANES, converted, ramp, read, repeated, write

_FEW_BINS = 16
_BAND = 1 << 13  # totals that stay in the cache while every row goes by


def bincount(keys: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    if weights is not None or not len(keys):
        return numpy_backend.bincount(keys, weights, size)
    return histograms(keys, np.array([0, len(keys)]), size).reshape(size)


def histograms(data: np.ndarray, offsets: np.ndarray, size: int, weights: Any = None) -> Any:
    if weights is not None or not len(data) or not size or data.dtype.kind == "b":
        return NotImplemented
    few, missed = size <= _FEW_BINS, np.zeros(1, INT64)
    count = _count_in_lanes(data.dtype, max(lanes_for(size), LANES)) if few else _count(data.dtype)
    cuts = few or 16 * size <= piece_size(data)  # or the pieces' bins would outweigh their items

    def counted(runs: Runs) -> np.ndarray:
        return runs.call(count, empty((len(runs.stops), size), INT64), data, size, missed)

    out = counted(Runs.of_rows(data, offsets, 0 if cuts else len(data)))
    if cuts and (pieces := long_rows(data, offsets)):
        out[pieces.rows] = np.add.reduceat(counted(pieces.runs), pieces.firsts)
    return None if missed[0] else out


@Kernel
def _count(dtype: DType) -> Compiled:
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
                key = np.uint64(np.int64(items[t]))
                if key >= np.uint64(size):
                    store(missed, 0, 1)
                    return
                bins[key] += 1

    return count


@Kernel
def _count_in_lanes(dtype: DType, n: int) -> Compiled:
    """With a lane for each bin, no count waits for the last to reach memory."""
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
                keep_rolled(t)
            if (last - row) * size >= n:  # it spills into the rows after it
                write(items_at(out, INT64), row * size, n, counts)
            else:
                write(items_at(out, INT64), row * size, size, counts)
            if total(choose(is_bin, counts, zero)) != length:
                store(missed, 0, 1)

    return count


def sum_across(data: np.ndarray, offsets: np.ndarray, longest: int, dtype: DType) -> Any:
    """Each thread takes a band of positions, through the rows that reach it."""
    if not data.size:
        return NotImplemented
    values, width = data.astype(widened(data.dtype), copy=False), data.size // len(data)
    add_rows, band = _add_rows(values.dtype, widened(dtype)), max(_BAND // width, 1)
    out, starts = empty((longest, *data.shape[1:]), widened(dtype)), offsets[:-1]
    rows = np.flatnonzero(offsets[1:] - starts > band) if longest > band else starts[:0]
    rows = rows[np.argsort(starts[rows] - offsets[rows + 1], kind="stable")]  # the longest first
    long_starts, long_stops = starts[rows], offsets[rows + 1]
    reaching = (long_starts - long_stops).searchsorted(-np.arange(0, longest, band)).tolist()

    def add_band(i: int) -> None:
        runs = (long_starts, long_stops, reaching[i]) if i else (starts, offsets[1:], len(starts))
        low, high = i * band, min(i * band + band, longest)
        add_rows(out, values, width, *runs, low, high, np.empty(band * width + LANES))

    threads.run_kernel(add_band, range(len(reaching)))
    with np.errstate(over="ignore"):
        return out.astype(dtype, copy=False)


@Kernel
def _add_rows(source: DType, dtype: DType) -> Compiled:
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
                prefetch(at + k * size + 1024)  # what lies further on belongs to another band
                x = read(items, k, LANES, zeros)
                write(totals, k, LANES, add(read(totals, k, LANES, zeros), x))
                k += LANES
            x = read(items, k, own - k, zeros)
            write(totals, k, LANES, add(read(totals, k, LANES, zeros), x))
        for k in range(count):
            items_at(out, dtype)[low * width + k] = totals[k]

    return add_rows
