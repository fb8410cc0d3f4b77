"""The copies that write a grid, in Numba."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...basics.dtypes import BOOL
from ...basics.layouts import Cut, Grid, Move, Packed, item_bytes
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel
from .runs import copy_item, copy_run, fill_run, pattern_of, stride_items, stride_lanes, whole_item
from .schedule import ROW_COST, write_shares
from .simd.memory import lane_of, load, prefetch, unguessed

_COLUMN_BYTES = 256  # of one time step, written before moving to the next
_TRUE, _ZERO = (pattern_of(np.array(value), ())[0] for value in (True, False))


def _write_rows(write: Compiled, out: np.ndarray, grid: Grid, *arguments: object) -> None:
    width, size = grid.width, out.nbytes
    item = size // (grid.rows * width)
    write_shares(write, (out, item, width, *arguments), width.__mul__, grid.rows, item, size)


def _write_columns(write: Compiled, out: np.ndarray, rows: int, width: int, *rest: object) -> None:
    """Threads share the rows of a time-major grid, or its steps if there are more of those."""
    item = item_bytes(out, 2)
    batch = 256 if width <= 32 else max(4, _COLUMN_BYTES // item)
    parts = threads.slices(max(rows, width), rows * (width * item + ROW_COST))

    def write_part(part: slice) -> None:
        cut = part.start, part.stop
        ranges = (*cut, 0, width) if rows >= width else (0, rows, *cut)
        write(out, item, width, *rest, batch, *ranges)

    threads.run_kernel(write_part, parts)


def pad(
    data: np.ndarray, offsets: np.ndarray, grid: Grid, fill: np.ndarray, cut: Cut
) -> np.ndarray:
    shape = data.shape[1:]
    out = empty(grid.shape + shape, data.dtype)
    if not out.nbytes:
        return out
    rest = (data, data.nbytes, offsets, cut.limit, cut.keep_end, grid.at_end)
    if grid.width == 1 and cut.limit:
        item = out.nbytes // grid.rows
        write = _end_items(lane_of(item))
        arguments = (out, item, data, offsets, cut.keep_end, whole_item(fill, shape))
        parts = threads.slices(grid.rows, grid.rows * (item + ROW_COST // 2))
        threads.run_kernel(lambda part: write(*arguments, part.start, part.stop), parts)
    elif grid.time_major:
        write = _pad_columns(lane_of(item_bytes(data)))
        _write_columns(write, out, grid.rows, grid.width, *rest, whole_item(fill, shape), grid.rows)
    else:
        _write_rows(_pad_rows(), out, grid, *rest, *pattern_of(fill, shape))
    return out


@Kernel
def _pad_rows() -> Compiled:
    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int, limit: int,
        keep_end: int, at_end: int, pattern: int, period: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            to, kept = out + row * slot, min(stop - start, limit) * item
            source = data + (stop * item - kept if keep_end else start * item)
            if at_end:
                fill_run(to, slot - kept, pattern, period, begin, end)
                copy_run(to + slot - kept, source, kept, begin, end, data + size)
            else:
                copy_run(to, source, kept, begin, end, data + size)
                fill_run(to + kept, slot - kept, pattern, period, begin, end)

    return write


@Kernel
def _end_items(lane: int) -> Compiled:
    def write(
        out: int, item: int, data: int, offsets: int, keep_end: int, fill: int,
        first: int, last: int,
    ) -> None:  # fmt: skip
        item = lane or item
        for row in range(first, last):
            prefetch(data + (load(offsets, min(row + 32, last)) - keep_end) * item)
            filled = load(offsets, row) < load(offsets, row + 1)
            source = data + (load(offsets, row + keep_end) - keep_end) * item
            copy_item(out + row * item, unguessed(filled, source, fill), item, lane)

    return write


@Kernel
def _pad_columns(lane: int) -> Compiled:
    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int, limit: int,
        keep_end: int, at_end: int, fill: int, rows: int,
        batch: int, low: int, last: int, first_step: int, last_step: int,
    ) -> None:  # fmt: skip
        item = lane or item
        while low < last:
            high = min(low + batch, last)
            for t in range(first_step, last_step):
                for row in range(low, high):
                    start, stop = load(offsets, row), load(offsets, row + 1)
                    kept = min(stop - start, limit)
                    j = t - (width - kept & -at_end)
                    source = data + (start + (stop - kept - start & -keep_end) + j) * item
                    source = unguessed((j >= 0) & (j < kept), source, fill)
                    copy_item(out + (t * rows + row) * item, source, item, lane)
            low = high

    return write


def mask(rows: Packed[np.ndarray], grid: Grid, cut: Cut) -> np.ndarray:
    if grid.time_major or not grid.rows * grid.width:
        return numpy_backend.mask(rows, grid, cut)
    out, runs = empty(grid.shape, BOOL), (_ZERO, _TRUE) if grid.at_end else (_TRUE, _ZERO)
    _write_rows(_mask(), out, grid, rows.offsets, cut.limit, grid.at_end, *runs)
    return out


@Kernel
def _mask() -> Compiled:
    def write(
        out: int, item: int, width: int, offsets: int, limit: int, at_end: int, left: int,
        right: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        for row in range(first, last):
            kept = min(load(offsets, row + 1) - load(offsets, row), limit)
            to, edge = out + row * width, width - kept if at_end else kept
            fill_run(to, edge, left, 0, out + begin, out + end)
            fill_run(to + edge, width - edge, right, 0, out + begin, out + end)

    return write


def realign(
    padded: np.ndarray, grid: Grid, offsets: np.ndarray, moves: Sequence[Move]
) -> np.ndarray:
    out, item = empty(padded.shape, padded.dtype), item_bytes(padded, 2)
    rows, lane = len(offsets) - 1, lane_of(item)
    for group, move in enumerate(moves if out.nbytes else ()):
        ends = move == "to_start", move == "to_end"
        if grid.time_major:
            rest = (padded, offsets, *ends, np.zeros(item, np.uint8), group * rows, grid.rows)
            _write_columns(_realign_columns(lane, move == "reverse"), out, rows, grid.width, *rest)
        elif move == "reverse":
            _write_rows(_reverse_rows(lane > 0), out, grid, padded, padded.nbytes, offsets)
        else:
            _write_rows(_slide_rows(), out, grid, padded, padded.nbytes, offsets, *ends, _ZERO)
    return out


@Kernel
def _reverse_rows(narrow: bool) -> Compiled:
    exactly = stride_lanes if narrow else stride_items

    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        for row in range(first, last):
            to, kept = out + row * slot, (load(offsets, row + 1) - load(offsets, row)) * item
            padding = data + row * slot + kept
            exactly(to, padding - item, kept, -1, item, begin, end)
            copy_run(to + kept, padding, slot - kept, begin, end, data + size)

    return write


@Kernel
def _slide_rows() -> Compiled:
    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int, from_end: int,
        to_end: int, zeros: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        for row in range(first, last):
            to, kept = out + row * slot, (load(offsets, row + 1) - load(offsets, row)) * item
            source, gap = data + row * slot + from_end * (slot - kept), to_end * (slot - kept)
            fill_run(to, gap, zeros, 0, begin, end)
            copy_run(to + gap, source, kept, begin, end, data + size)
            fill_run(to + gap + kept, slot - gap - kept, zeros, 0, begin, end)

    return write


@Kernel
def _realign_columns(lane: int, reverse: bool) -> Compiled:
    def write(
        out: int, item: int, width: int, data: int, offsets: int, from_end: int, to_end: int,
        zeros: int, origin: int, rows: int,
        batch: int, low: int, last: int, first_step: int, last_step: int,
    ) -> None:  # fmt: skip
        item = lane or item
        while low < last:
            high = min(low + batch, last)
            for t in range(first_step, last_step):
                for row in range(low, high):
                    length = load(offsets, row + 1) - load(offsets, row)
                    column, j = data + (origin + row) * item, t - (width - length & -to_end)
                    if reverse:
                        source = column + unguessed(t < length, length - 1 - t, t) * rows * item
                    else:
                        source = column + (j + (width - length & -from_end)) * rows * item
                        source = unguessed((j >= 0) & (j < length), source, zeros)
                    copy_item(out + (t * rows + origin + row) * item, source, item, lane)
            low = high

    return write
