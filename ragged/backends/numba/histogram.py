"""Launching the primitives that add into bins: counts of values, and sums by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import (
    INT64,
    DType,
    widened,
)
from ...basics.layouts import (
    HUGE,
)
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from .call import Call, Compiled, narrowed
from .kernels.constants import (
    LANES,
    lanes_for,
)
from .schedule import (
    Runs,
    long_rows,
    piece_size,
)

_FEW_BINS = 16  # up to this many, each bin has a SIMD lane
_BAND = 1 << 13  # totals in a band: few enough to stay in the cache while all rows are added


def bincount(call: Call, weighted: bool) -> Launcher | None:
    if weighted or not call.large:
        return None
    # The number of bins varies from batch to batch, so it does not choose the kernel here.
    counted = _counter(call, call.kernel("histogram.count", call.dtype))
    return lambda keys, _, size: counted(keys, np.array([0, len(keys)]), size).reshape(size)


def histograms(call: Call, size: int, weighted: bool) -> Launcher | None:
    if weighted or not size or call.dtype.kind == "b":
        return None
    if size > _FEW_BINS:
        return _counter(call, call.kernel("histogram.count", call.dtype))
    lanes = max(lanes_for(size), LANES)
    return _counter(call, call.kernel("histogram.count_in_lanes", call.dtype, lanes))


def _counter(call: Call, kernel: Compiled) -> Launcher:
    def launch(data: np.ndarray, offsets: np.ndarray, size: int, _: object = None) -> Any:
        rows, missed = len(offsets) - 1, np.zeros(1, INT64)
        out = empty((rows, size), INT64)
        if not call.large or not len(data):
            kernel(out, data, offsets, offsets[1:], HUGE, 0, rows, size, missed)
            return None if missed.item() else out
        # Each piece of a long row needs its own bins, so cutting pays only if the bins are few.
        cuts = size <= _FEW_BINS or 16 * size <= piece_size(data)
        Runs.of_rows(data, offsets, 0 if cuts else len(data)).call(kernel, out, data, size, missed)
        if cuts and (pieces := long_rows(data, offsets)):
            counts = pieces.runs.call(
                kernel, empty((len(pieces.runs.stops), size), INT64), data, size, missed
            )
            out[pieces.rows] = np.add.reduceat(counts, pieces.firsts)
        return None if missed.item() else out

    return launch


def sum_across(call: Call, dtype: DType) -> Launcher:
    """Bind `sum_across`. Each task sums one *band* (range) of positions over all the rows."""
    width, source, working = call.width, widened(call.dtype), widened(dtype)
    add_rows, band = call.kernel("histogram.add_rows", source, working), max(_BAND // width, 1)

    def launch(data: np.ndarray, offsets: np.ndarray, longest: int, _: DType) -> np.ndarray:
        values, out = (
            data.astype(source, copy=False),
            call.empty((longest, *call.item_shape), working),
        )

        def add_band(i: int, starts: np.ndarray, stops: np.ndarray, rows: int) -> None:
            low, high = i * band, min(i * band + band, longest)
            scratch = np.empty((high - low) * width + LANES)
            add_rows(out, values, width, starts, stops, rows, low, high, scratch)

        bands = [(0, offsets, offsets[1:], len(offsets) - 1)]
        if longest > band:
            rows = np.flatnonzero(offsets[1:] - offsets[:-1] > band)
            rows = rows[
                np.argsort(offsets[rows] - offsets[rows + 1], kind="stable")
            ]  # longest first
            starts, stops = offsets[rows], offsets[rows + 1]
            reaching = (starts - stops).searchsorted(-np.arange(band, longest, band)).tolist()
            bands += [(i, starts, stops, count) for i, count in enumerate(reaching, 1)]
        threads.run_kernel(lambda arguments: add_band(*arguments), bands)
        return narrowed(out, dtype)

    return launch
