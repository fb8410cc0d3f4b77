"""Copying *runs* (evenly spaced items, usually one row) by building index arrays.

The work is done one block at a time, so that the index arrays stay small. ``RAMP`` is a shared
``arange`` that saves making one for each block.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

BLOCK = 1 << 15  # the most rows or items in one block
BLOCK_BYTES = 1 << 21

RAMP = np.arange(BLOCK + 1, dtype=np.int64)
RAMP.flags.writeable = False

_EVERY_OTHER = np.resize([True, False], 2 * BLOCK)

Runs: TypeAlias = tuple[np.ndarray, Any, int]
"""The source or the target of a copy, as ``(array, starts of the runs, stride within a run)``.

If the starts are one int, the runs lie end to end from that position.
"""


def row_blocks(offsets: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Cut the rows into blocks, and return each block's first row number and its offsets."""
    if len(offsets) <= BLOCK:
        return [(0, offsets)]
    return [(low, offsets[low : low + BLOCK + 1]) for low in range(0, len(offsets) - 1, BLOCK)]


def block_items(data: np.ndarray) -> int:
    """Return how many items of `data` to copy in one block."""
    size = data.nbytes // len(data)
    return BLOCK if size <= BLOCK_BYTES // BLOCK else max(1, BLOCK_BYTES // size)


def item_blocks(offsets: np.ndarray, size: int) -> Iterator[tuple[int, int, slice, np.ndarray]]:
    """Cut the items into blocks of `size`.

    Each block is given as its start, its stop, the slice of rows that it overlaps, and the number
    of its items in each of those rows.
    """
    for low in range(int(offsets[0]), int(offsets[-1]), size):
        high = min(low + size, int(offsets[-1]))
        first = int(offsets.searchsorted(low, "right")) - 1
        last = int(offsets.searchsorted(high, "left"))
        bounds = offsets[first : last + 1].clip(low, high)
        yield low, high, slice(first, last), bounds[1:] - bounds[:-1]


def _index(
    side: Runs, rows: slice | None, before: np.ndarray, counts: np.ndarray, low: int, size: int
) -> Any:
    """Return a slice or indices that locate items ``low:low + size`` of a copy on one side.

    `before` is the number of items that precede each run. `rows` selects the runs in this block
    (None for all), and `counts` is the number of the block's items in each.
    """
    _, starts, stride = side
    if type(starts) is int:
        return slice(starts + low, starts + low + size)
    if rows is not None:
        starts, before = starts[rows], before[rows] - low
    if stride == 1:
        index = (starts - before).repeat(counts)
        index += RAMP[:size]
    elif stride == -1:
        index = (starts + before).repeat(counts)
        index -= RAMP[:size]
    elif stride == 0:
        index = starts.repeat(counts)
    else:
        index = (starts - stride * before).repeat(counts)
        index += stride * RAMP[:size]
    return index


def _copy(out: np.ndarray, to: Any, source: np.ndarray, index: Any) -> None:
    if type(index) is slice:
        out[to] = source[index]
    elif type(to) is slice:
        source.take(index, 0, out[to], "clip")  # "raise" would copy through a buffer
    else:
        out[to] = source.take(index, 0)


def copy_runs(out: Runs, source: Runs, lengths: np.ndarray, offsets: np.ndarray) -> None:
    """Copy runs of these `lengths`. `offsets` is their running total, and need not start at 0."""
    if offsets.item(0):
        offsets = offsets - offsets.item(0)
    total, before, size = offsets.item(-1), offsets[:-1], block_items(out[0])
    target, items = opaque(out[0]), opaque(source[0])
    if 0 < total <= size:
        to = _index(out, None, before, lengths, 0, total)
        _copy(target, to, items, _index(source, None, before, lengths, 0, total))
        return
    for low, high, rows, counts in item_blocks(offsets, size):
        to = _index(out, rows, before, counts, low, high - low)
        _copy(target, to, items, _index(source, rows, before, counts, low, high - low))


def running_total(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def alternating(trues: np.ndarray, falses: np.ndarray) -> np.ndarray:
    """Return a mask of ``trues[0]`` Trues, ``falses[0]`` Falses, ``trues[1]`` Trues, and so on.

    Each argument has at most ``BLOCK`` entries.
    """
    runs = np.empty(2 * len(trues), np.int64)
    runs[::2], runs[1::2] = trues, falses
    return _EVERY_OTHER[: len(runs)].repeat(runs)


def opaque(data: np.ndarray) -> np.ndarray:
    """View structured items as raw bytes, since NumPy does not copy the padding between fields."""
    return data.view(f"V{data.itemsize}") if data.dtype.names and data.itemsize else data
