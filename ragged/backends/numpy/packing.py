"""The primitives that copy scattered rows end to end, in NumPy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.layouts import Grid, Packed, Spans
from ..host_memory import empty_items
from .runs import RAMP, copy_runs, row_blocks


def pack(
    data: np.ndarray,
    offsets: np.ndarray,
    stride: int,
    starts: Callable[[int, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Copy rows from `data` into a new buffer with these `offsets`.

    ``starts(first_row, lengths)`` returns where each row of a block of rows begins in `data`, and
    `stride` is the distance between a row's items there.
    """
    out = empty_items(offsets.item(-1), data)
    for low, own in row_blocks(offsets) if out.nbytes else ():
        lengths = own[1:] - own[:-1]
        copy_runs((out, own.item(0), 1), (data, starts(low, lengths), stride), lengths, own)
    return out


def slot_starts(grid: Grid, low: int, lengths: np.ndarray) -> np.ndarray:
    """Return the index of each row's first item in ``merged(padded)``, for rows `low` onwards."""
    starts = (RAMP[: len(lengths)] + low if low else RAMP[: len(lengths)]) * grid.pitch
    return starts + (grid.width - lengths) * grid.stride if grid.at_end else starts


def merged(padded: np.ndarray) -> np.ndarray:
    return padded.reshape(padded.shape[0] * padded.shape[1], *padded.shape[2:])


def unpad(padded: np.ndarray, grid: Grid, rows: Packed[np.ndarray]) -> np.ndarray:
    return pack(merged(padded), rows.offsets, grid.stride, lambda low, n: slot_starts(grid, low, n))


def copy_spans(data: np.ndarray, spans: Spans[np.ndarray], rows: Packed[np.ndarray]) -> np.ndarray:
    return pack(data, rows.offsets, spans.stride, lambda low, n: spans.starts[low : low + len(n)])


def spread(values: np.ndarray, rows: Packed[np.ndarray]) -> np.ndarray:
    return pack(values, rows.offsets, 0, lambda low, n: RAMP[: len(n)] + low)
