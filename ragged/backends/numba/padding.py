"""Launching the copies whose output is a padded grid."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    BOOL,
)
from ...basics.layouts import (
    Cut,
    Grid,
    Move,
    Packed,
)
from ..binding import Launcher
from .call import Call, Compiled
from .fills import pattern_of, whole_item
from .kernels.constants import LINE
from .schedule import (
    ROW_COST,
    split_range,
    write_shares,
)

_COLUMN_BYTES = 256  # bytes to write in one time step before moving to the next
_STREAM_FROM = 1 << 23  # bytes; a smaller result may stay in the cache until it is read
_TRUE, _ZERO = (pattern_of(np.array(value), ())[0] for value in (True, False))


def _write_rows(write: Compiled, out: np.ndarray, item: int, grid: Grid, *rest: object) -> None:
    """Run `write` on threads to fill a batch-major grid, whose shape is ``(rows, width)``."""
    width = grid.width
    write_shares(write, (out, item, width, *rest), width.__mul__, grid.rows, item, out.nbytes)


def _write_columns(
    write: Compiled, out: np.ndarray, item: int, rows: int, width: int, *rest: object,
    whole_steps: bool = False,
) -> None:  # fmt: skip
    """Run `write` on threads to fill a time-major grid, whose shape is ``(width, rows)``.

    The threads divide the rows or the time steps, whichever are more numerous. With
    `whole_steps`, a thread writes all of its rows at one time step before it moves to the next.
    """
    rows_at_once = rows if whole_steps else 256 if width <= 32 else max(4, _COLUMN_BYTES // item)

    def write_part(first: int, last: int) -> None:
        ranges = (first, last, 0, width) if rows >= width else (0, rows, first, last)
        write(out, item, width, *rest, rows_at_once, *ranges)

    split_range(write_part, (), max(rows, width), rows * (width * item + ROW_COST))


def pad(call: Call, time_major: bool) -> Launcher:
    item, shape, allocate = call.item_bytes, call.item_shape, call.empty
    write = call.kernel(
        *("padding.pad_columns", call.word_bytes) if time_major else ("padding.pad_rows",)
    )

    def launch(
        data: np.ndarray, offsets: np.ndarray, grid: Grid, fill: np.ndarray, cut: Cut
    ) -> np.ndarray:
        out, (rows, width, _, at_end) = allocate(grid.shape + shape, data.dtype), grid
        rest = (data, data.nbytes, offsets, *cut, at_end)
        if time_major:
            _write_columns(write, out, item, rows, width, *rest, whole_item(fill, shape), rows)
        else:
            _write_rows(write, out, item, grid, *rest, *pattern_of(fill, shape))
        return out

    return launch


def end_items(call: Call) -> Launcher:
    write = call.kernel("padding.end_items", call.word_bytes)
    item, shape, allocate = call.item_bytes, call.item_shape, call.empty

    def launch(data: np.ndarray, offsets: np.ndarray, fill: np.ndarray, last: bool) -> np.ndarray:
        rows = len(offsets) - 1
        out = allocate((rows, *shape), data.dtype)
        arguments = (out, item, data, offsets, last, whole_item(fill, shape) if shape else fill)
        split_range(write, arguments, rows, rows * (item + ROW_COST // 2))
        return out

    return launch


def mask(call: Call, time_major: bool) -> Launcher | None:
    if time_major:
        return None
    write = call.kernel("padding.mask")

    def launch(rows: Packed[np.ndarray], grid: Grid, cut: Cut) -> np.ndarray:
        out, runs = call.empty(grid.shape, BOOL), (_ZERO, _TRUE) if grid.at_end else (_TRUE, _ZERO)
        _write_rows(write, out, 1, grid, rows.offsets, cut.limit, grid.at_end, *runs)
        return out

    return launch


def realign(call: Call, time_major: bool, moves: tuple[Move, ...]) -> Launcher:
    item, word = call.item_bytes, call.word_bytes
    is_wide = item >= LINE  # neighbouring rows share few cache lines, so memory order is quickest

    def kernel_for(move: Move) -> Compiled:
        if time_major:
            return call.kernel("padding.realign_columns", word, move == "reverse")
        if move == "reverse":
            return call.kernel("padding.reverse_rows", word > 0)
        return call.kernel("padding.slide_rows")

    writers = [kernel_for(move) for move in moves]

    def launch(padded: np.ndarray, grid: Grid, offsets: np.ndarray, _: object) -> np.ndarray:
        out, rows = call.empty(padded.shape, padded.dtype), len(offsets) - 1
        streams = out.nbytes >= _STREAM_FROM and not (out.ctypes.data | item) % LINE
        for group, (move, write) in enumerate(zip(moves, writers, strict=True)):
            ends = move == "to_start", move == "to_end"
            if time_major:
                rest = (padded, offsets, *ends, np.zeros(item, np.uint8), group * rows, grid.rows)
                _write_columns(
                    write, out, item, rows, grid.width, *rest, streams, whole_steps=is_wide
                )
            else:
                sliding = () if move == "reverse" else (*ends, _ZERO)
                _write_rows(write, out, item, grid, padded, padded.nbytes, offsets, *sliding)
        return out

    return launch
