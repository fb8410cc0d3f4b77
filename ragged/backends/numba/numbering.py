"""Positions in rows: making them, and following them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import Packed, item_bytes
from ..host_memory import empty, empty_items
from .compiling import Compiled, Kernel
from .runs import copy_item, whole_item
from .schedule import SHORT, write_shares
from .simd.memory import items_at, keep_rolled, lane_of, load, prefetch, store, unguessed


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


def pick(
    data: np.ndarray, offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray | None,
    fill: np.ndarray | None,
) -> Any:  # fmt: skip
    if not data.nbytes or not len(picks):
        return NotImplemented
    out, item, missed = empty_items(len(picks), data), item_bytes(data), np.zeros(1, INT64)
    rest = data if fill is None else whole_item(fill, data.shape[1:])
    given = out, data, item, offsets, picks, 0 if rows is None else rows, rest, missed
    write, start = _pick(lane_of(item), rows is None), int if rows is None else rows.item
    write_shares(write, given, start, len(offsets) - 1, item, out.nbytes)
    return None if fill is None and missed[0] else out


@Kernel
def _pick(lane: int, one_each: bool) -> Compiled:
    def write(
        out: int, data: int, item: int, offsets: int, picks: int, rows: int, fill: int, missed: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, misses = lane or item, False
        begin, end = begin // item, end // item
        for row in range(begin if one_each else first, end if one_each else last):
            items, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            if one_each:
                coming = min(row + 24, end - 1)
                prefetch(data + (load(offsets, coming) + load(picks, coming)) * item)
            low = row if one_each else max(load(rows, row), begin)
            for t in range(low, low + 1 if one_each else min(load(rows, row + 1), end)):
                at = load(picks, t) + (length & load(picks, t) >> 63)
                inside = np.uint64(at) < np.uint64(length)
                source = unguessed(inside, data + (items + at) * item, fill)
                copy_item(out + t * item, source, item, lane)
                misses |= not inside
                keep_rolled(t)
        if misses:
            store(missed, 0, 1)

    return write
