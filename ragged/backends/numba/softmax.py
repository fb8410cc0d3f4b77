"""Launching softmax. For float64, NumPy computes the exponentials, a cacheful at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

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
from ..numpy.reduce import Steps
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
    else:
        run = (_log_softmax if log else _softmax)(call)

    def launch(data: np.ndarray, offsets: np.ndarray, _: bool) -> np.ndarray:
        if not len(data):
            return data.copy()
        return narrowed(run(data.astype(dtype, copy=False), offsets), data.dtype)

    return launch


def _apply_on_threads(ufunc: Any, out: np.ndarray, *inputs: np.ndarray) -> None:
    step = max(1, 4 * CACHED_BYTES // max(1, out[:1].nbytes))
    threads.run(
        lambda i: ufunc(*[x[i : i + step] for x in inputs], out=out[i : i + step]),
        range(0, len(out), step),
    )


def _steps(call: Call) -> Steps:
    """The passes of the NumPy back end's algorithms, as kernels."""
    folds, spread_rows = (
        {op: fold_rows(call, op, call.dtype) for op in ("max", "sum")},
        spread(call),
    )

    def fold(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
        return folds[op](data, offsets) if len(data) else Steps().fold(op, data, offsets, dtype)

    def spread_values(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return spread_rows(values, Packed(offsets, offsets.item(-1)))

    return Steps(fold, spread_values, _apply_on_threads, threads.run)


def _by_cachefuls(
    function: Callable[[slice, slice, np.ndarray], None], data: np.ndarray, offsets: np.ndarray
) -> None:
    """Call ``function(rows, their items, their offsets from 0)`` on parts that fit the cache."""

    def run(rows: slice) -> None:
        own = offsets[rows.start : rows.stop + 1]
        function(rows, slice(own.item(0), own.item(-1)), own - own.item(0))

    threads.run(run, row_shares(data, offsets, max(1, data.nbytes // (2 * CACHED_BYTES))))


def logsumexp(call: Call) -> RowFunction:
    """For float32 or float64."""
    if call.dtype == FLOAT32:
        return of_float32(call, "logsumexp")
    steps = _steps(call)

    def run(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        out = empty((len(offsets) - 1, *call.item_shape), call.dtype)

        def write(rows: slice, items: slice, own: np.ndarray) -> None:
            out[rows] = steps.reduce("logsumexp", data[items], own, call.dtype)

        _by_cachefuls(write, data, offsets)
        return out

    return run


def _log_softmax(call: Call) -> RowFunction:
    steps, dtype = _steps(call), call.dtype

    def run(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        out = empty(data.shape, dtype)

        def write(rows: slice, items: slice, own: np.ndarray) -> None:
            shifted = steps.spread(steps.fold("max", data[items], own, dtype), own)
            steps.apply(np.subtract, shifted, data[items], shifted)
            steps.apply(np.exp, out[items], shifted)
            totals = np.log(steps.fold("sum", out[items], own, dtype))
            steps.apply(np.subtract, out[items], shifted, steps.spread(totals, own))

        _by_cachefuls(write, data, offsets)
        return out

    return run


def _softmax(call: Call) -> RowFunction:
    width, dtype = call.width, call.dtype
    names = ("subtract_peaks", "normalise") if width == 1 else ("subtract_items", "normalise_items")
    subtract_peaks, normalise = (call.kernel(f"softmax.{name}", dtype) for name in names)

    def short_rows(out: np.ndarray, values: np.ndarray, own: np.ndarray) -> None:
        results, rows = out[own[0] : own[-1]], len(own) - 1
        if width == 1:
            powers = np.empty_like(
                results
            )  # in place, each row would wait for the last one's store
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
