"""Softmax, its logarithm and logsumexp of float32 scalars: all of a row's passes while in cache."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.dtypes import FLOAT32
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel
from .folds import max_run
from .raw import items_at, load
from .schedule import long_rows, row_shares
from .vectors import add, exponential, lanes, multiply_floats, read, total, write

_RUN = 256  # items that are added in float32, before float64 takes over


def of_rows(
    op: str,
    data: np.ndarray,
    offsets: np.ndarray,
    of_a_long_row: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """`of_a_long_row` may use every thread."""
    kernel, long = _of_rows(op), long_rows(data, offsets)
    out = empty((len(offsets) - 1,) if op == "logsumexp" else data.shape, FLOAT32)
    threads.run_kernel(
        lambda part: kernel(out, data, offsets, long.longest, part.start, part.stop),
        row_shares(data, offsets),
    )
    for row in long.rows.tolist():
        items = slice(offsets[row], offsets[row + 1])
        out[slice(row, row + 1) if op == "logsumexp" else items] = of_a_long_row(data[items])
    return out


@Kernel
def _of_rows(op: str) -> Compiled:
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
