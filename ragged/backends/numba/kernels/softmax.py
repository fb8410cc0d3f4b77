"""Kernels for the first and last steps of a float64 softmax.

The first step subtracts each row's *peak*, or maximum. The launcher then applies NumPy's SIMD
exponential, which gives the *powers*. The last step divides them by their row's sum. The launcher
passes a group of `rows` rows that fits in the cache. ``kernels/__init__.py`` describes the
arguments that all kernels share.
"""

from __future__ import annotations

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .decorators import Compiled
from .folds import max_run, sum_run
from .simd.arithmetic import add, multiply
from .simd.memory import items_at, load, prefetch_ahead, prefetch_beyond
from .simd.vectors import address, lanes, read, write


def subtract_peaks(dtype: DType) -> Compiled:
    """Subtract each row's maximum from its scalars. ``out[0]`` matches ``data[offsets[0]]``."""
    lowest = dtype.type(-np.inf)

    def subtract(out: int, data: int, offsets: int, rows: int) -> None:
        to, items, first = items_at(out, dtype), items_at(data, dtype), load(offsets, 0)
        for row in range(rows):
            at, stop, step = load(offsets, row), load(offsets, row + 1), lanes(lowest)
            peak = max_run(items, at, stop, lowest)
            while stop - at > step:  # some CPUs store masked vectors slowly
                write(to, at - first, step, add(read(items, at, step, lowest), -peak))
                at += step
            write(to, at - first, stop - at, add(read(items, at, stop - at, lowest), -peak))

    return subtract


def normalise(dtype: DType) -> Compiled:
    """Divide each row of `powers` by its sum. `out` and `powers` start at item ``offsets[0]``."""
    narrow, zero, one = dtype.type, dtype.type(0), dtype.type(1)

    def normalise(out: int, powers: int, offsets: int, rows: int) -> None:
        to, items, first = items_at(out, dtype), items_at(powers, dtype), load(offsets, 0)
        for row in range(rows):
            at, stop, step = load(offsets, row) - first, load(offsets, row + 1) - first, lanes(zero)
            factor = one / narrow(sum_run(items, at, stop, 0.0))
            while stop - at > step:
                prefetch_beyond(address(to, at))
                write(to, at, step, multiply(read(items, at, step, zero), factor))
                at += step
            write(to, at, stop - at, multiply(read(items, at, stop - at, zero), factor))

    return normalise


def subtract_items(dtype: DType) -> Compiled:
    """Subtract from each column of each row its maximum. `out` is indexed like `data`."""
    size = dtype.itemsize

    def subtract(out: int, data: int, offsets: int, rows: int, width: int, scratch: int) -> None:
        peaks, item = items_at(scratch, dtype), width * size
        for row in range(rows):
            for k in range(width):
                peaks[k] = -np.inf
            for t in range(load(offsets, row), load(offsets, row + 1)):
                prefetch_ahead(data + t * item, item)
                for k in range(width):
                    x = items_at(data + t * item, dtype)[k]
                    peaks[k] = x if x > peaks[k] else peaks[k]
            for t in range(load(offsets, row), load(offsets, row + 1)):
                prefetch_ahead(out + t * item, item)
                to, items = items_at(out + t * item, dtype), items_at(data + t * item, dtype)
                for k in range(width):
                    to[k] = items[k] - peaks[k]

    return subtract


def normalise_items(dtype: DType) -> Compiled:
    """Divide each column of each row of `out` by its sum. `sums` and `scratch` are work space."""
    size = dtype.itemsize

    def normalise(out: int, offsets: int, rows: int, width: int, sums: int, scratch: int) -> None:
        totals, factors, item = items_at(sums, FLOAT64), items_at(scratch, dtype), width * size
        for row in range(rows):
            for k in range(width):
                totals[k] = 0
            for t in range(load(offsets, row), load(offsets, row + 1)):
                for k in range(width):
                    totals[k] += items_at(out + t * item, dtype)[k]
            for k in range(width):
                factors[k] = 1 / totals[k]
            for t in range(load(offsets, row), load(offsets, row + 1)):
                for k in range(width):
                    items_at(out + t * item, dtype)[k] *= factors[k]

    return normalise
