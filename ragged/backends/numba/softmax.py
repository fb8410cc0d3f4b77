"""Softmax. For float64, NumPy's SIMD exponential does the middle, a cacheful at a time."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ...basics.dtypes import FLOAT32, FLOAT64, DType, widened
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel
from .exponentials import of_rows
from .folds import max_run, sum_run
from .reduce import STEPS, by_cachefuls
from .schedule import CACHED_BYTES, long_rows, piece_size, row_shares
from .simd.arithmetic import add, multiply
from .simd.memory import items_at, load, prefetch_ahead, prefetch_beyond
from .simd.vectors import address, lanes, read, write


def softmax(data: np.ndarray, offsets: np.ndarray, log: bool) -> np.ndarray:
    if not data.size:
        return STEPS.softmax(data, offsets, log)
    if widened(data.dtype) != FLOAT32:
        return (_log_softmax if log else _softmax)(data, offsets)
    values, op = data.astype(FLOAT32, copy=False), "log_softmax" if log else "softmax"
    with np.errstate(over="ignore"):
        return of_rows(op, values, offsets).astype(data.dtype, copy=False)


def _softmax(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    width, dtype = data.size // len(data), widened(data.dtype)
    kernels = (_subtract_peaks, _normalise) if width == 1 else (_subtract_items, _normalise_items)
    subtract_peaks, normalise = (kernel(dtype) for kernel in kernels)
    values = data.astype(dtype, copy=False).reshape(-1 if width == 1 else (-1, width))
    out = empty(values.shape, dtype)
    long = set(pieces.rows.tolist() if (pieces := long_rows(values, offsets)) else ())

    def short_rows(part: slice) -> None:
        own, rows = offsets[part.start : part.stop + 1], part.stop - part.start
        results = out[own[0] : own[-1]]
        if width == 1:
            powers = np.empty_like(results)  # in place, a row would wait on the last's store
            subtract_peaks(powers, values, own, rows)
            normalise(results, np.exp(powers, out=powers), own, rows)
        else:
            totals, scratch = np.empty(width), np.empty(width, dtype)
            subtract_peaks(out, values, own, rows, width, scratch)
            np.exp(results, out=results)
            normalise(out, own, rows, width, totals, scratch)

    # Each long row is a share of its own, which all threads then work on.
    shares = row_shares(values, offsets, max(1, values.nbytes // CACHED_BYTES))
    cuts = {*(part.start for part in shares), len(offsets) - 1, *long, *(row + 1 for row in long)}
    threads.run(short_rows, [slice(a, b) for a, b in pairwise(sorted(cuts)) if a not in long])
    for row in long:
        items = slice(offsets[row], offsets[row + 1])
        _one_long_row(out[items], values[items], piece_size(values))
    return out.reshape(data.shape).astype(data.dtype, copy=False)


def _log_softmax(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out, dtype = empty(data.shape, data.dtype), widened(data.dtype)

    def write(rows: slice, items: slice, own: np.ndarray) -> None:
        values = data[items].astype(dtype, copy=False)
        shifted = STEPS.spread(STEPS.fold("max", values, own, dtype), own)
        STEPS.apply(np.subtract, shifted, values, shifted)
        powers = out[items] if out.dtype == dtype else np.empty_like(shifted)
        STEPS.apply(np.exp, powers, shifted)
        totals = np.log(STEPS.fold("sum", powers, own, dtype))
        STEPS.apply(np.subtract, out[items], shifted, STEPS.spread(totals, own))

    by_cachefuls(write, data, offsets)
    return out


def _one_long_row(out: np.ndarray, values: np.ndarray, size: int) -> None:
    """Each piece is shifted by its own peak, and then scaled to agree with the others."""
    pieces = [slice(start, start + size) for start in range(0, len(out), size)]
    peaks, totals = np.empty((2, len(pieces), *out.shape[1:]))

    def exponentials(i: int) -> None:
        piece = out[pieces[i]]
        peak = peaks[i] = values[pieces[i]].max(0)
        np.subtract(values[pieces[i]], np.where(peak == -np.inf, 0, peak), out=piece)
        np.exp(piece, out=piece)
        totals[i] = piece.sum() if piece.ndim == 1 else piece.sum(0, float)  # only 1-D is pairwise

    threads.run(exponentials, range(len(pieces)))
    with np.errstate(all="ignore"):
        scales = np.exp(peaks - peaks.max(0))
        scales = (scales / (scales * totals).sum(0)).astype(out.dtype)
    threads.run(
        lambda i: np.multiply(out[pieces[i]], scales[i], out=out[pieces[i]]), range(len(pieces))
    )


@Kernel
def _subtract_peaks(dtype: DType) -> Compiled:
    """`out` holds only these rows."""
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


@Kernel
def _normalise(dtype: DType) -> Compiled:
    """`out` and `powers` hold only these rows."""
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


@Kernel
def _subtract_items(dtype: DType) -> Compiled:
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


@Kernel
def _normalise_items(dtype: DType) -> Compiled:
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
