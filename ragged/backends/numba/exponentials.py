"""Softmax, its logarithm and logsumexp of float32: all of a row's passes while in cache."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.dtypes import FLOAT32, FLOAT64
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel
from .folds import max_run
from .raw import items_at, load, prefetch_ahead
from .schedule import long_rows, row_shares
from .vectors import add, exponential, lanes, maximum, multiply_floats, read, total, write

_SLACK = 32  # so that whole vectors of scratch can be read and written
_RUN, _ITEMS = (
    256,
    32,
)  # scalars, and wide items, that are added in float32, before float64 takes over


def of_rows(
    op: str,
    data: np.ndarray,
    offsets: np.ndarray,
    of_a_long_row: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """`of_a_long_row` may use every thread."""
    width, long = data.size // len(data), long_rows(data, offsets)
    kernel = (_of_scalars if width == 1 else _of_items)(op)
    out = empty((len(offsets) - 1 if op == "logsumexp" else len(data), *data.shape[1:]), FLOAT32)

    def run(part: slice) -> None:
        scratch = () if width == 1 else (width, np.empty(3 * width + _SLACK))
        kernel(out, data, offsets, long.longest, part.start, part.stop, *scratch)

    threads.run_kernel(run, row_shares(data, offsets))
    for row in long.rows.tolist():
        items = slice(offsets[row], offsets[row + 1])
        out[slice(row, row + 1) if op == "logsumexp" else items] = of_a_long_row(data[items])
    return out


@Kernel
def _of_scalars(op: str) -> Compiled:
    lowest, zero, narrow = np.float32(-np.inf), np.float32(0), np.float32
    plain, reduces = op == "softmax", op == "logsumexp"

    def normalise(out: int, data: int, offsets: int, longest: int, first: int, last: int) -> None:
        to, items, n = items_at(out, FLOAT32), items_at(data, FLOAT32), lanes(zero)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            stop = stop if stop - start <= longest else start
            peak, whole, at = max_run(items, start, stop, lowest), 0.0, start
            sums = powers = read(items, at, 0, zero)
            while True:  # the last vector stays in its register, as masked stores are slow to read
                powers = exponential(add(read(items, at, stop - at, lowest), -peak))
                sums = add(sums, powers)
                if stop - at <= n:
                    break
                if plain:
                    write(to, at, n, powers)
                at += n
                if not (at - start) % _RUN:
                    whole, sums = whole + total(sums), read(items, at, 0, zero)
            summed = narrow(whole + total(sums))
            if reduces:
                to[row] = peak + np.log(summed) if peak - peak == 0 else peak
            elif plain:
                factor = narrow(1) / summed
                for t in range(start, at, n):
                    write(to, t, n, multiply_floats(read(to, t, n, zero), factor))
                write(to, at, stop - at, multiply_floats(powers, factor))
            else:
                less = -np.log(summed)
                for t in range(start, at, n):
                    write(to, t, n, add(add(read(items, t, n, zero), -peak), less))
                write(to, at, stop - at, add(add(read(items, at, stop - at, zero), -peak), less))

    return normalise


@Kernel
def _of_items(op: str) -> Compiled:
    lowest, zero, narrow = np.float32(-np.inf), np.float32(0), np.float32
    plain, reduces = op == "softmax", op == "logsumexp"

    def normalise(
        out: int, data: int, offsets: int, longest: int, first: int, last: int, width: int,
        scratch: int,
    ) -> None:  # fmt: skip
        to, items, n = items_at(out, FLOAT32), items_at(data, FLOAT32), lanes(zero)
        totals, peaks = items_at(scratch, FLOAT64), items_at(scratch + 8 * width, FLOAT32)
        sums = items_at(scratch + 16 * width + 4 * _SLACK, FLOAT32)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            stop = stop if stop - start <= longest else start
            for k in range(width):
                totals[k], peaks[k], sums[k] = 0.0, lowest, zero
            for t in range(start, stop):
                prefetch_ahead(data + 4 * t * width, 4 * width)
                for k in range(0, width, n):
                    x = read(items, t * width + k, width - k, zero)
                    write(peaks, k, n, maximum(read(peaks, k, n, zero), x))
            for t in range(start, stop):
                for k in range(0, width, n):
                    less = multiply_floats(read(peaks, k, width - k, zero), narrow(-1))
                    powers = exponential(add(read(items, t * width + k, width - k, lowest), less))
                    write(sums, k, n, add(read(sums, k, width - k, zero), powers))
                    if plain and width - k >= n:  # some CPUs store masked vectors slowly
                        write(to, t * width + k, n, powers)
                    elif plain:
                        write(to, t * width + k, width - k, powers)
                for k in range(width if (stop - t) % _ITEMS == 1 else 0):
                    totals[k], sums[k] = totals[k] + sums[k], zero
            for k in range(width):
                sums[k] = 1 / totals[k] if plain else np.log(totals[k])
                if reduces:
                    to[row * width + k] = (
                        peaks[k] + sums[k] if peaks[k] - peaks[k] == 0 else peaks[k]
                    )
            for t in range(start, start if reduces else stop):
                own, given = (
                    items_at(out + 4 * t * width, FLOAT32),
                    items_at(data + 4 * t * width, FLOAT32),
                )
                for k in range(width):
                    own[k] = own[k] * sums[k] if plain else given[k] - peaks[k] - sums[k]

    return normalise
