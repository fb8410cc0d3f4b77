"""Numbering items, and choosing some of them without sorting the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, DType, widened
from ...basics.layouts import Packed, Spans, item_bytes
from .. import threads
from ..host_memory import empty, empty_items
from .compiling import Compiled, Kernel, inlined
from .packing import copy_spans
from .raw import items_at, lane_of, load, store
from .runs import copy_item
from .schedule import SHORT, row_shares, write_shares
from .sort import sort

_BYTE = np.dtype(np.uint8)
_MOST_INSERTED = 64  # beyond this many of a row, sorting is quicker


def number(rows: Packed[np.ndarray], starts: np.ndarray | int, stride: int) -> np.ndarray:
    out, offsets = empty((rows.total,), INT64), rows.offsets
    if rows.total:
        write, given = _number(isinstance(starts, int)), (out, offsets, starts, stride)
        write_shares(write, given, offsets.item, len(offsets) - 1, 8, out.nbytes)
    return out


@Kernel
def _number(by_row: bool) -> Compiled:
    def write(
        out: int,
        offsets: int,
        starts: int,
        stride: int,
        first: int,
        last: int,
        begin: int,
        end: int,
    ) -> None:
        begin, end = begin >> 3, end >> 3
        for row in range(first, last):
            low, high = max(load(offsets, row), begin), min(load(offsets, row + 1), end)
            value = (row * starts if by_row else load(starts, row)) + (
                low - load(offsets, row)
            ) * stride
            to = items_at(out + 8 * low, INT64)
            if high - low <= SHORT and low + SHORT <= end:  # it spills into the rows after it
                for t in range(SHORT):
                    to[t] = value + t * stride
            else:
                for t in range(high - low):
                    to[t] = value
                    value += stride

    return write


def locate(offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    out = empty(picks.shape, INT64)
    if len(out):
        write_shares(
            _locate(), (out, offsets, picks, rows), rows.item, len(rows) - 1, 8, out.nbytes
        )
    return out


@Kernel
def _locate() -> Compiled:
    def write(
        out: int, offsets: int, picks: int, rows: int, first: int, last: int, begin: int, end: int
    ) -> None:
        begin, end = begin >> 3, end >> 3
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            low, high = max(load(rows, row), begin), min(load(rows, row + 1), end)
            spills = high - low <= SHORT and low + SHORT <= end
            for t in range(low, low + SHORT if spills else high):
                at = load(picks, t) + (stop if load(picks, t) < 0 else start)
                store(out, t, at if (at >= start) & (at < stop) else -1)

    return write


def compress(data: np.ndarray, flags: np.ndarray, count: int) -> np.ndarray:
    out, item = empty_items(count, data), item_bytes(data)
    if out.nbytes:
        copy, parts = _compress(lane_of(item)), threads.slices(len(flags), data.nbytes)
        bounds = np.cumsum([0, *(np.count_nonzero(flags[part]) for part in parts[:-1])]).tolist()
        bounds.append(count)
        threads.run_kernel(
            lambda i: copy(out, data, flags, item, parts[i].start, bounds[i], bounds[i + 1]),
            range(len(parts)),
        )
    return out


@Kernel
def _compress(lane: int) -> Compiled:
    """Small items are all written, and only the kept ones stepped past, so no branch is guessed."""

    def copy(out: int, data: int, flags: int, item: int, i: int, found: int, most: int) -> None:
        item = lane or item
        while found < most:
            kept = items_at(flags, _BYTE)[i] != 0
            if lane or kept:
                copy_item(out + found * item, data + i * item, item, lane)
            found += kept
            i += 1

    return copy


def top(
    data: np.ndarray, offsets: np.ndarray, longest: int, kept: Packed[np.ndarray], most: int,
    descending: bool,
) -> np.ndarray:  # fmt: skip
    if most > _MOST_INSERTED or not kept.total:
        return copy_spans(sort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept)
    keys, out = data.astype(widened(data.dtype), copy=False), empty((kept.total,), INT64)
    choose, given = _top(keys.dtype, descending), (out, keys, offsets, kept.offsets)
    threads.run_kernel(
        lambda part: choose(*given, np.empty(most, keys.dtype), part.start, part.stop),
        row_shares(keys, offsets),
    )
    return out


@inlined
def _is_before(x: Any, y: Any, descending: bool) -> Any:
    return (x > y if descending else x < y) | ((y != y) & (x == x))


@Kernel
def _top(dtype: DType, descending: bool) -> Compiled:
    """The best so far are kept in order. Most items are only compared with the last of them."""
    size = dtype.itemsize

    def choose(
        out: int, data: int, offsets: int, kept: int, scratch: int, first: int, last: int
    ) -> None:
        best = items_at(scratch, dtype)
        for row in range(first, last):
            items = items_at(data + load(offsets, row) * size, dtype)
            found, count = out + 8 * load(kept, row), load(kept, row + 1) - load(kept, row)
            worst = best[0]
            for t in range(load(offsets, row + 1) - load(offsets, row) if count else 0):
                x = items[t]
                if t < count or _is_before(x, worst, descending):
                    at = min(t, count - 1)
                    while at and _is_before(x, best[at - 1], descending):
                        best[at] = best[at - 1]
                        store(found, at, load(found, at - 1))
                        at -= 1
                    best[at] = x
                    store(found, at, t)
                    worst = best[count - 1]

    return choose


def ranked(data: np.ndarray, offsets: np.ndarray, longest: int, q: float) -> np.ndarray:
    keys = data.astype(widened(data.dtype), copy=False)
    out = empty((len(offsets) - 1, 3), keys.dtype)
    choose, given = _ranked(keys.dtype), (out, keys, offsets, np.array(q, FLOAT64))
    threads.run_kernel(
        lambda part: choose(*given, np.empty(longest, keys.dtype), part.start, part.stop),
        row_shares(keys, offsets),
    )
    return out.astype(data.dtype, copy=False)


@Kernel
def _ranked(dtype: DType) -> Compiled:
    """Quickselect with no branch on a value: each round counts, and then keeps one side."""
    size = dtype.itemsize

    def choose(
        out: int, data: int, offsets: int, q: int, scratch: int, first: int, last: int
    ) -> None:
        kept = items_at(scratch, dtype)
        for row in range(first, last):
            count, to = (
                load(offsets, row + 1) - load(offsets, row),
                items_at(out + 3 * row * size, dtype),
            )
            if not count:
                to[0] = to[1] = to[2] = items_at(data, dtype)[0]
                continue
            items = items_at(data + load(offsets, row) * size, dtype)
            rank, greatest, nans = int((count - 1) * items_at(q, FLOAT64)[0]), items[0], 0
            for t in range(count):
                greatest, nans = max(greatest, items[t]), nans + (items[t] != items[t])
            for t in range(count if nans else 0):
                greatest = items[t] if items[t] != items[t] else greatest
            pivot, above, seed = greatest, greatest, count
            while not nans:
                seed = seed * 6364136223846793005 + 1442695040888963407
                a, b, c = items[0], items[((seed >> 33 & 0xFFFFFF) * count) >> 24], items[count - 1]
                pivot, less, same = b if count < 16 else max(min(a, b), min(max(a, b), c)), 0, 0
                for t in range(count):
                    less, same = less + (items[t] < pivot), same + (items[t] == pivot)
                if less <= rank < less + same:
                    if rank + 1 < less + same:
                        above = pivot
                    for t in range(count if rank + 1 == less + same else 0):
                        above = min(above, items[t] if items[t] > pivot else above)
                    break
                found = 0
                if rank < less:
                    above = pivot
                    for t in range(count):
                        x = kept[found] = items[t]
                        found += x < pivot
                else:
                    rank -= less + same
                    for t in range(count):
                        x = kept[found] = items[t]
                        found += x > pivot
                items, count = kept, found
            to[0], to[1], to[2] = pivot, above, greatest

    return choose
