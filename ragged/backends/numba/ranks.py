"""Launching the primitives that choose items by their rank in a row, without sorting the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import (
    FLOAT64,
    INT64,
    is_float,
    widened,
)
from ...basics.layouts import (
    Packed,
    Spans,
)
from .. import numpy as numpy_backend
from .. import threads
from ..binding import Launcher
from ..host_memory import empty
from ..numpy.runs import running_total
from .call import Call, narrowed
from .kernels.constants import (
    LANES,
)
from .packing import copy_spans
from .schedule import (
    ROW_COST,
    Pieces,
    Runs,
    long_rows,
    piece_size,
    split_range,
)
from .sort import sort

_MOST_INSERTED = 64  # to keep more items of a row than this, sorting is quicker
_SAMPLE = 1 << 14  # items of a long row from which its quantile is estimated


def top(call: Call, descending: bool) -> Launcher:
    choose_from = call.kernel("ranks.top", call.number_dtype, descending)
    argsort, heads = (
        sort(call, descending, True) or numpy_backend.sort,
        copy_spans(call.on(INT64), True),
    )

    def launch(
        data: np.ndarray, offsets: np.ndarray, longest: int, kept: Packed[np.ndarray], most: int,
        _: bool,
    ) -> np.ndarray:  # fmt: skip
        all_short = call.large and longest <= 4 * LANES and len(data) <= LANES * len(offsets)
        if most > _MOST_INSERTED or all_short or not kept.total:
            return heads(
                argsort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept
            )
        keys = call.as_numbers(data)
        room = most + min(longest, piece_size(keys)) + LANES

        def chosen(runs: Runs, rows: np.ndarray) -> np.ndarray:
            return runs.call(
                choose_from, empty((rows.item(-1),), INT64), keys, rows, most, scratch=room
            )

        out = chosen(Runs.of_rows(keys, offsets), kept.offsets)
        if pieces := long_rows(keys, offsets):  # merge the best items of each row's pieces
            counts = np.minimum(pieces.runs.stops - pieces.runs.starts, most)
            edges = running_total(counts)
            found = chosen(pieces.runs, edges) + pieces.runs.starts.repeat(counts)
            for row, own in pieces.each_row():
                best = found[edges[own.start] : edges[own.stop]]
                order = argsort(data[best], np.array([0, len(best)]), len(best), descending, True)
                to = out[kept.offsets[row] : kept.offsets[row + 1]]
                to[:] = best[order[: len(to)]] - offsets[row]
        return out

    return launch


def ranked(call: Call) -> Launcher:
    select = call.kernel("ranks.ranked", call.number_dtype)

    def launch(data: np.ndarray, offsets: np.ndarray, longest: int, q: float) -> np.ndarray:
        keys, out = call.as_numbers(data), call.empty((len(offsets) - 1, 3), call.number_dtype)
        room = min(longest, piece_size(keys)) + LANES
        Runs.of_rows(keys, offsets).call(
            select, out, keys, np.array(q, FLOAT64), room, scratch=2 * room
        )
        if pieces := long_rows(keys, offsets):
            for row, own in pieces.each_row():
                out[row] = _of_a_long_row(keys, pieces, own, q)
        return out.astype(data.dtype, copy=False)

    return launch


def interpolate(call: Call) -> Launcher:
    dtype = call.dtype if is_float(call.dtype) else FLOAT64
    blend = call.kernel("ranks.interpolate", call.number_dtype, widened(dtype))

    def launch(three: np.ndarray, offsets: np.ndarray, q: float) -> np.ndarray:
        out = call.empty((len(three),), widened(dtype))
        arguments = out, call.as_numbers(three), offsets, np.array(q, FLOAT64)
        split_range(blend, arguments, len(out), ROW_COST * len(out))
        return narrowed(out, dtype)

    return launch


def _of_a_long_row(keys: np.ndarray, pieces: Pieces, own: slice, q: float) -> list[Any]:
    """Return a long row's two items around the quantile `q`, and its maximum.

    `own` is the row's range of pieces. A sample gives two values that probably bracket the
    quantile, and threads gather the items between them. Only those items are partitioned, unless
    the bracket misses.
    """
    starts, stops = pieces.runs.starts[own].tolist(), pieces.runs.stops[own].tolist()
    row = keys[starts[0] : stops[-1]]
    ranks = np.minimum(int(q * (len(row) - 1)) + np.arange(2), len(row) - 1)
    sample = np.sort(row[:: len(row) // _SAMPLE + 1])
    margin = 2 * int(len(sample) ** 0.5)  # four standard deviations
    low, high = sample.take(int(q * len(sample)) + np.array([-margin, margin]), mode="clip")
    found: list[Any] = [None] * len(starts)

    def gather(i: int) -> None:
        piece = keys[starts[i] : stops[i]]
        below = piece < low
        found[i] = np.count_nonzero(below), piece[below < (piece <= high)], piece.max()

    threads.run(gather, range(len(starts)))
    counts, parts, peaks = zip(*found, strict=True)
    if (peak := np.max(peaks)) != peak:
        return [peak] * 3
    between, skipped = np.concatenate(parts), sum(counts)
    if not skipped <= ranks[0] <= ranks[1] < skipped + len(between):
        between, skipped = row.copy(), 0
    between.partition(ranks - skipped)
    return [*between[ranks - skipped], peak]
