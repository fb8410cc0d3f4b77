"""Kernels for the softmax, log-softmax and logsumexp of float32 rows. `op` selects which.

All the passes over a row are made while it is in the cache. A row's *peak* is its maximum, and its
*powers* are ``exp(x - peak)``. Unless `pairs` is 0, it receives the peak and the sum of the powers
of each row and column as float64, so that the launcher can combine the pieces of a long row.
``kernels/__init__.py`` describes the arguments that all kernels share.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import FLOAT32, FLOAT64
from .constants import (
    LANES,
    SCRATCH_SLACK,
)
from .decorators import Compiled, has_wide_registers
from .folds import max_run
from .runs import run_at
from .simd.arithmetic import (
    add,
    choose,
    divide,
    equal,
    exponential,
    logarithm,
    maximum,
    multiply,
    subtract,
    total,
)
from .simd.memory import items_at, load, prefetch_ahead
from .simd.tiles import (
    TILE_FOLDS,
    read_tile,
    tile_lengths,
    write_tile,
)
from .simd.vectors import read, repeated, write

# A float32 partial sum moves into a float64 total after `_RUN` scalars, or after `_ITEMS` items of
# several columns.
_RUN, _ITEMS = 256, 32
_LOWEST, _ZERO, _ONE = np.float32(-np.inf), np.float32(0), np.float32(1)


def of_scalars(op: str) -> Compiled:
    """Compute `op` for each row of scalars."""
    is_softmax, reduces = op == "softmax", op == "logsumexp"
    n = 2 * LANES if has_wide_registers() else LANES  # 16 lanes need AVX-512 to fit in registers

    def normalise(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        pairs: int, width: int,
    ) -> None:  # fmt: skip
        to, items = items_at(out, FLOAT32), items_at(data, FLOAT32)
        zeros, lowest = repeated(_ZERO, n), repeated(_LOWEST, n)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            peak, whole, at = max_run(items, start, stop, _LOWEST), 0.0, start
            sums = zeros
            while stop - at > n:
                powers = exponential(subtract(read(items, at, n, zeros), peak))
                if is_softmax:
                    write(to, at, n, powers)
                sums, at = add(sums, powers), at + n
                if not (at - start) % _RUN:
                    whole, sums = whole + total(sums), zeros
            # The last vector stays in its register, as masked stores are slow to read back.
            ending = subtract(read(items, at, stop - at, lowest), peak)
            powers = exponential(ending)
            whole += total(add(sums, powers))
            summed = np.float32(whole)
            if pairs:
                items_at(pairs, FLOAT64)[2 * row] = peak
                items_at(pairs, FLOAT64)[2 * row + 1] = whole
            if reduces:
                # ``peak - peak == 0`` tests that the peak is finite.
                to[row] = peak + np.log(summed) if peak - peak == 0 else peak
            elif is_softmax:
                factor = _ONE / summed
                for t in range(start, at, n):
                    write(to, t, n, multiply(read(to, t, n, zeros), factor))
                write(to, at, stop - at, multiply(powers, factor))
            else:
                log_sum = np.log(summed)
                for t in range(start, at, n):
                    write(to, t, n, subtract(subtract(read(items, t, n, zeros), peak), log_sum))
                write(to, at, stop - at, subtract(ending, log_sum))

    return normalise


def of_tiles(op: str) -> Compiled:
    """Compute `op` for short rows of scalars, eight rows at a time. `pairs` is ignored."""
    is_softmax, reduces = op == "softmax", op == "logsumexp"
    sum_rows, max_rows = TILE_FOLDS["sum"], TILE_FOLDS["max"]

    def normalise(
        out: int, data: int, offsets: int, left: int, first: int, last: int, pairs: int, width: int
    ) -> None:
        to, items, end = items_at(out, FLOAT32), items_at(data, FLOAT32), load(offsets, last)
        for row in range(first, last, LANES):
            tile = read_tile(items, offsets, row, tile_lengths(items, offsets, row, left), _LOWEST)
            peaks = max_rows(tile)
            shifted = subtract(tile, peaks)
            powers = exponential(shifted)
            sums = sum_rows(powers)
            if reduces:
                finite = equal(subtract(peaks, peaks), _ZERO)
                write(to, row, LANES, choose(finite, add(peaks, logarithm(sums)), peaks))
            elif is_softmax:
                factors = divide(repeated(_ONE, LANES), sums)
                write_tile(to, offsets, row, end, multiply(powers, factors))
            else:
                write_tile(to, offsets, row, end, subtract(shifted, logarithm(sums)))

    return normalise


def of_items(op: str) -> Compiled:
    """Compute `op` for each column of each row."""
    is_softmax, reduces, n = op == "softmax", op == "logsumexp", LANES

    def normalise(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        pairs: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        to, items = items_at(out, FLOAT32), items_at(data, FLOAT32)
        totals, peaks = items_at(scratch, FLOAT64), items_at(scratch + 8 * width, FLOAT32)
        sums = items_at(scratch + 16 * width + 4 * SCRATCH_SLACK, FLOAT32)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for k in range(width):
                totals[k], peaks[k], sums[k] = 0.0, _LOWEST, _ZERO
            for t in range(start, stop):
                prefetch_ahead(data + 4 * t * width, 4 * width)
                for k in range(0, width, n):
                    x = read(items, t * width + k, width - k, _ZERO)
                    write(peaks, k, n, maximum(read(peaks, k, n, _ZERO), x))
            for t in range(start, stop):
                for k in range(0, width, n):
                    x = read(items, t * width + k, width - k, _LOWEST)
                    powers = exponential(subtract(x, read(peaks, k, width - k, _ZERO)))
                    write(sums, k, n, add(read(sums, k, width - k, _ZERO), powers))
                    if is_softmax and width - k >= n:  # some CPUs store masked vectors slowly
                        write(to, t * width + k, n, powers)
                    elif is_softmax:
                        write(to, t * width + k, width - k, powers)
                for k in range(width if (stop - t) % _ITEMS == 1 else 0):
                    totals[k], sums[k] = totals[k] + sums[k], _ZERO
            for k in range(width):
                at, peak = row * width + k, peaks[k]
                sums[k] = 1 / totals[k] if is_softmax else np.log(totals[k])
                if pairs:
                    items_at(pairs, FLOAT64)[2 * at] = peak
                    items_at(pairs, FLOAT64)[2 * at + 1] = totals[k]
                if reduces:
                    to[at] = peak + sums[k] if peak - peak == 0 else peak
            for t in range(start, start if reduces else stop):
                own = items_at(out + 4 * t * width, FLOAT32)
                given = items_at(data + 4 * t * width, FLOAT32)
                for k in range(width):
                    own[k] = own[k] * sums[k] if is_softmax else given[k] - peaks[k] - sums[k]

    return normalise
