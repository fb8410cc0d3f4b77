"""The primitives that move items within their rows, in NumPy: reverse, shift and windows."""

from __future__ import annotations

import numpy as np

from ...basics.layouts import Packed
from ..host_memory import empty, empty_items
from .dense import full
from .packing import pack
from .runs import RAMP, block_items, copy_runs, item_blocks, opaque, row_blocks, running_total

# Subtracting this array is quicker than subtracting 1, which NumPy would convert on every call.
_ONE = np.array(1, np.int64)


def reverse(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return pack(data, offsets, -1, lambda low, n: offsets[low + 1 : low + 1 + len(n)] - 1)


def shift(
    data: np.ndarray, offsets: np.ndarray, by: np.ndarray | int, fill: np.ndarray,
    target: Packed[np.ndarray] | None,
) -> np.ndarray:  # fmt: skip
    if isinstance(by, int) and target is None and data.nbytes:
        out = empty_items(len(data), data)
        if data.dtype.names:
            _shift_together(opaque(out), opaque(data), offsets, by, opaque(fill))
        else:
            _shift_together(out, data, offsets, by, fill)
        return out
    target = target or Packed(offsets, len(data))
    out = full((target.total, *data.shape[1:]), fill)
    for low, own in row_blocks(offsets) if out.nbytes else ():
        each = by if isinstance(by, int) else by[low : low + len(own) - 1]
        theirs = target.offsets[low : low + len(own)]
        to, source = theirs[:-1] + np.maximum(-each, 0), own[:-1] + np.maximum(each, 0)
        kept = np.maximum(np.minimum(own[1:] - source, theirs[1:] - to), 0)
        copy_runs((out, to, 1), (data, source, 1), kept, running_total(kept))
    return out


def _shift_together(
    out: np.ndarray, data: np.ndarray, offsets: np.ndarray, by: int, fill: np.ndarray
) -> None:
    """Shift all the data with one slice copy, then fill the items that crossed into a row."""
    if by > 0:
        out[:-by] = data[by:]
    else:
        out[-by:] = data[: by or None]
    if by == 1 or by == -1:
        # For an empty row this index is the edge of a neighbouring row, which is filled anyway.
        out[offsets[1:] - _ONE if by > 0 else offsets[:-1] % len(out)] = fill
        return
    for _, own in row_blocks(offsets):
        starts, stops = own[:-1], own[1:]
        lengths = np.minimum(stops - starts, abs(by))
        item = np.broadcast_to(fill, (1, *out.shape[1:]))
        edges = (out, stops - lengths if by > 0 else starts, 1)
        copy_runs(edges, (item, np.zeros_like(starts), 0), lengths, running_total(lengths))


def windows(
    data: np.ndarray, offsets: np.ndarray, size: int, start: int, fill: np.ndarray
) -> np.ndarray:
    result = empty((len(data), size, *data.shape[1:]), data.dtype)
    if not result.nbytes:
        return result
    out, steps = opaque(result), np.arange(start, start + size)
    for low, high, rows, counts in item_blocks(offsets, max(1, block_items(data) // size)):
        index = RAMP[: high - low, None] + (steps + low)
        opaque(data).take(index, 0, out[low:high], "clip")
        starts, stops = (ends[rows].repeat(counts)[:, None] for ends in (offsets, offsets[1:]))
        out[low:high][(index < starts) | (index >= stops)] = opaque(fill)
    return result
