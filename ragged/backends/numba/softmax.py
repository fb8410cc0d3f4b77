"""Launchers for softmax. For float64, NumPy computes the exponentials, in cache-sized parts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from ...basics.dtypes import (
    FLOAT32,
    DType,
    widened,
)
from ...basics.layouts import (
    Packed,
)
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from ..numpy.reduce import Rows, logsumexp_of, softmax_of
from .call import Call, narrowed
from .exponentials import of_float32
from .folds import RowFunction, fold_rows
from .packing import spread
from .schedule import (
    CACHED_BYTES,
    long_rows,
    piece_size,
    row_shares,
)


def softmax(call: Call, log: bool) -> Launcher:
    dtype = widened(call.dtype)
    if dtype == FLOAT32:
        run = of_float32(call, "log_softmax" if log else "softmax")
    elif log:
        run = _in_passes(call, partial(softmax_of, log=True), reduces=False)
    else:
        run = _softmax(call)

    def launch(data: np.ndarray, offsets: np.ndarray, _: bool) -> np.ndarray:
        if not len(data):
            return data.copy()
        return narrowed(run(data.astype(dtype, copy=False), offsets), data.dtype)

    return launch


def _in_passes(
    call: Call, function: Callable[[Rows, np.ndarray], np.ndarray], reduces: bool
) -> RowFunction:
    """Run one of the NumPy back end's algorithms on parts that fit the cache, with our kernels."""
    folds = {op: fold_rows(call, op, call.dtype) for op in ("max", "sum")}
    spread_rows = spread(call)

    class KernelRows(Rows):
        def __init__(self, offsets: np.ndarray) -> None:
            self.offsets = offsets

        def fold(self, op: str, data: np.ndarray, dtype: DType) -> np.ndarray:
            if not len(data):
                return Rows(self.offsets).fold(op, data, dtype)
            return folds[op](data, self.offsets)

        def spread(self, values: np.ndarray) -> np.ndarray:
            return spread_rows(values, Packed(self.offsets, self.offsets.item(-1)))

    def run(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        out = empty((len(offsets) - 1, *call.item_shape) if reduces else data.shape, call.dtype)

        def run_part(rows: slice) -> None:
            own = offsets[rows.start : rows.stop + 1]
            items = slice(own.item(0), own.item(-1))
            out[rows if reduces else items] = function(KernelRows(own - own.item(0)), data[items])

        threads.run(run_part, row_shares(data, offsets, max(1, data.nbytes // (2 * CACHED_BYTES))))
        return out

    return run


def logsumexp(call: Call) -> RowFunction:
    """Return a function that computes the logsumexp of each row of float32 or float64."""
    if call.dtype == FLOAT32:
        return of_float32(call, "logsumexp")
    return _in_passes(call, logsumexp_of, reduces=True)


def _softmax(call: Call) -> RowFunction:
    width, dtype = call.width, call.dtype
    names = ("subtract_peaks", "normalise") if width == 1 else ("subtract_items", "normalise_items")
    subtract_peaks, normalise = (call.kernel(f"softmax.{name}", dtype) for name in names)

    def short_rows(out: np.ndarray, values: np.ndarray, own: np.ndarray) -> None:
        results, rows = out[own[0] : own[-1]], len(own) - 1
        if width == 1:
            # Working in place would make each row's loads wait for the previous row's stores.
            powers = np.empty_like(results)
            subtract_peaks(powers, values, own, rows)
            normalise(results, np.exp(powers, out=powers), own, rows)
        else:
            totals, scratch = np.empty(width), np.empty(width, dtype)
            subtract_peaks(out, values, own, rows, width, scratch)
            np.exp(results, out=results)
            normalise(out, own, rows, width, totals, scratch)

    def run(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        values = data.reshape(-1 if width == 1 else (-1, width))
        out = empty(values.shape, dtype)
        long = set(pieces.rows.tolist() if (pieces := long_rows(values, offsets)) else ())
        # Each long row is a range of its own, which all threads then work on.
        shares = row_shares(values, offsets, max(1, values.nbytes // CACHED_BYTES))
        cuts = {
            *(part.start for part in shares),
            len(offsets) - 1,
            *long,
            *(row + 1 for row in long),
        }
        ranges = [offsets[a : b + 1] for a, b in pairwise(sorted(cuts)) if a not in long]
        threads.run(lambda own: short_rows(out, values, own), ranges)
        for row in long:
            items = slice(offsets[row], offsets[row + 1])
            _one_long_row(out[items], values[items], piece_size(values))
        return out.reshape(data.shape)

    return run


def _one_long_row(out: np.ndarray, values: np.ndarray, size: int) -> None:
    """Write the softmax of one long row to `out`, in pieces of `size` items on threads.

    Each piece subtracts its own maximum. A second pass rescales the pieces to the whole row.
    """
    pieces = [slice(start, start + size) for start in range(0, len(out), size)]
    peaks, totals = np.empty((2, len(pieces), *out.shape[1:]))

    def exponentials(i: int) -> None:
        piece = out[pieces[i]]
        peak = peaks[i] = values[pieces[i]].max(0)
        np.subtract(values[pieces[i]], np.where(peak == -np.inf, 0, peak), out=piece)
        np.exp(piece, out=piece)
        # NumPy's accurate pairwise summation applies only to the 1-D case.
        totals[i] = piece.sum() if piece.ndim == 1 else piece.sum(0, float)

    threads.run(exponentials, range(len(pieces)))
    with np.errstate(all="ignore"):
        scales = np.exp(peaks - peaks.max(0))
        scales = (scales / (scales * totals).sum(0)).astype(out.dtype)
    threads.run(
        lambda i: np.multiply(out[pieces[i]], scales[i], out=out[pieces[i]]), range(len(pieces))
    )
