"""Softmax, a cacheful of rows at a time. NumPy's SIMD exponential does the middle."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import widened
from .raw import inlined, kernel, prefetch_ahead, prefetch_next_block
from .reduce import CACHED_BYTES, MAX, STEPS, SUM, fold_run
from .schedule import as_matrix, long_rows, read_only, row_shares
from .vectors import add, address, lanes, multiply_floats, pointer, read, write


def softmax(data: np.ndarray, offsets: np.ndarray, log: bool) -> np.ndarray:
    if log or not data.size:
        return STEPS.softmax(data, offsets, log)
    values = read_only(as_matrix(data.astype(widened(data.dtype), copy=False)))
    offsets = read_only(offsets)
    out: np.ndarray = host_memory.empty(values.shape, values.dtype)
    long = long_rows(values, offsets)

    def short_rows(part: slice) -> None:
        own = offsets[part.start : part.stop + 1]
        results = out[own[0] : own[-1]]
        if values.ndim == 1:
            powers = np.empty_like(results)  # in place, a row would wait on the last's store
            _subtract_peaks(powers, values, own)
            _normalise(results, np.exp(powers, out=powers), own)
        else:
            _subtract_item_peaks(out, values, own)
            np.exp(results, out=results)
            _normalise_items(out, own)

    # Each long row is a share of its own, which all threads then work on.
    shares = row_shares(values, offsets, values.nbytes // CACHED_BYTES)
    cuts = np.unique(
        [*(part.start for part in shares), len(offsets) - 1, *long.rows, *long.rows + 1]
    )
    skipped = set(long.rows.tolist())
    threads.run(short_rows, [slice(a, b) for a, b in pairwise(cuts.tolist()) if a not in skipped])
    for row in skipped:
        items = slice(offsets[row], offsets[row + 1])
        _one_long_row(out[items], values[items], long.longest)
    return out.reshape(data.shape).astype(data.dtype, copy=False)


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


@inlined
def subtract_peak(out: Any, first: int, values: Any, at: int, stop: int, lowest: Any) -> None:
    """For the row ``values[at:stop]``, where `out` begins at item `first`."""
    peak, step = fold_run(MAX, values, at, stop, lowest), lanes(lowest)
    while stop - at > step:  # whole vectors need no mask, and some CPUs store masked ones slowly
        write(out, at - first, step, add(read(values, at, step, lowest), -peak))
        at += step
    write(out, at - first, stop - at, add(read(values, at, stop - at, lowest), -peak))


@kernel
def _subtract_peaks(out: Any, values: Any, offsets: np.ndarray) -> None:
    """`out` holds only these rows."""
    lowest, first = values.dtype.type(-np.inf), offsets[0]
    for row in range(len(offsets) - 1):
        subtract_peak(pointer(out), first, pointer(values), offsets[row], offsets[row + 1], lowest)


@kernel
def _normalise(out: Any, powers: Any, offsets: np.ndarray) -> None:
    """`out` and `powers` hold only these rows."""
    zero, first = out.dtype.type(0), offsets[0]
    to, items, step = pointer(out), pointer(powers), lanes(zero)
    for row in range(len(offsets) - 1):
        at, stop = offsets[row] - first, offsets[row + 1] - first
        factor = out.dtype.type(1) / out.dtype.type(fold_run(SUM, items, at, stop, 0.0))
        while stop - at > step:
            prefetch_next_block(address(to, at))
            write(to, at, step, multiply_floats(read(items, at, step, zero), factor))
            at += step
        write(to, at, stop - at, multiply_floats(read(items, at, stop - at, zero), factor))


@kernel
def _subtract_item_peaks(out: Any, values: Any, offsets: np.ndarray) -> None:
    peaks = np.empty(values.shape[1], values.dtype)
    for row in range(len(offsets) - 1):
        peaks[:] = -np.inf
        for t in range(offsets[row], offsets[row + 1]):
            prefetch_ahead(values, t, t + 1)
            for k in range(len(peaks)):
                x = values[uint64(t), k]
                peaks[k] = x if x > peaks[k] else peaks[k]
        for t in range(offsets[row], offsets[row + 1]):
            prefetch_ahead(out, t, t + 1)
            for k in range(len(peaks)):
                out[uint64(t), k] = values[uint64(t), k] - peaks[k]


@kernel
def _normalise_items(out: Any, offsets: np.ndarray) -> None:
    totals, factors = np.empty(out.shape[1]), np.empty(out.shape[1], out.dtype)
    for row in range(len(offsets) - 1):
        totals[:] = 0
        for t in range(offsets[row], offsets[row + 1]):
            for k in range(len(totals)):
                totals[k] += out[uint64(t), k]
        for k in range(len(totals)):
            factors[k] = 1 / totals[k]
        for t in range(offsets[row], offsets[row + 1]):
            for k in range(len(totals)):
                out[uint64(t), k] *= factors[k]
