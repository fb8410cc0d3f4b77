"""Softmax, a cacheful of rows at a time. NumPy's SIMD exponential does the middle."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import widened
from .raw import kernel, prefetch_ahead
from .reduce import CACHED_BYTES, SHORT, STEPS, add_in_any_order
from .schedule import as_matrix, long_rows, read_only, row_shares


def softmax(data: np.ndarray, offsets: np.ndarray, log: bool) -> np.ndarray:
    if log or not data.size:
        return STEPS.softmax(data, offsets, log)
    values = read_only(as_matrix(data.astype(widened(data.dtype), copy=False)))
    offsets = read_only(offsets)
    out: np.ndarray = host_memory.empty(values.shape, values.dtype)
    bits, long = values.view(f"i{values.itemsize}"), long_rows(values, offsets)

    def short_rows(part: slice) -> None:
        own = offsets[part.start : part.stop + 1]
        if values.ndim == 1:
            _subtract_peaks(out, values, bits, own)
        else:
            _subtract_item_peaks(out, values, own)
        np.exp(out[own[0] : own[-1]], out=out[own[0] : own[-1]])
        (_normalise if values.ndim == 1 else _normalise_items)(out, own)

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


@kernel
def _subtract_peaks(out: Any, values: Any, bits: Any, offsets: np.ndarray) -> None:
    peaks, peak_bits = np.empty(SHORT + 1, values.dtype), np.empty(1, bits.dtype)
    peak_value, top = peak_bits.view(values.dtype), 8 * bits.itemsize - 1
    low_bits = np.iinfo(bits.dtype).max
    for row in range(len(offsets) - 1):
        start, length = uint64(offsets[row]), offsets[row + 1] - offsets[row]
        if length <= SHORT and offsets[row] + SHORT <= offsets[-1]:  # it may spill, as in a scan
            peak = peaks[0] = values[start]
            for t in range(SHORT):
                peak = peaks[t + 1] = max(peak, values[start + uint64(t)])
            peak = peaks[uint64(length)]
            for t in range(SHORT):
                out[start + uint64(t)] = values[start + uint64(t)] - peak
            continue
        # As integers in the floats' order, since only their maximum vectorises.
        best = -low_bits - 1
        for t in range(length):
            word = bits[start + uint64(t)]
            best = max(best, word ^ (word >> top & low_bits))
        peak_bits[0] = best ^ (best >> top & low_bits)
        peak = peak_value[0]
        for t in range(length):
            out[start + uint64(t)] = values[start + uint64(t)] - peak


@kernel
def _normalise(out: Any, offsets: np.ndarray) -> None:
    """Spreads each row's factor first, which may spill, and then multiplies them all."""
    first, size = offsets[0], offsets[-1] - offsets[0]
    factors, totals = np.empty(size + SHORT, out.dtype), np.zeros(SHORT + 1, out.dtype)
    for row in range(len(offsets) - 1):
        start, length = uint64(offsets[row]), offsets[row + 1] - offsets[row]
        at = uint64(offsets[row] - first)
        if length <= SHORT:
            short, last = totals[0], uint64(offsets[-1] - 1)
            for t in range(SHORT if size else 0):
                short = totals[t + 1] = short + out[min(start + uint64(t), last)]
            factor = out.dtype.type(1) / totals[uint64(length)]
            for t in range(SHORT):
                factors[at + uint64(t)] = factor
            continue
        total = 0.0
        for t in range(length):
            total = add_in_any_order(total, out[start + uint64(t)])
        for t in range(length):
            factors[at + uint64(t)] = 1 / total
    for i in range(size):
        out[uint64(first + i)] *= factors[i]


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
