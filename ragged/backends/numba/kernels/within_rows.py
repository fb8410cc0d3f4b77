"""The copies that keep items in their rows, in Numba."""

from __future__ import annotations

import numpy as np

from .constants import VECTOR
from .decorators import Compiled
from .runs import (
    copy_item,
    copy_run,
    fill_run,
    flip_run,
    stride_items,
    stride_lanes,
)
from .simd.memory import items_at, load, memcpy

_CACHED_BYTES = 1 << 16


def reverse(lane: int) -> Compiled:
    exactly = stride_lanes if lane else stride_items

    def write(
        out: int, data: int, offsets: int, item: int, first: int, last: int, begin: int, end: int
    ) -> None:
        item = lane or item
        earliest = max(begin, VECTOR)  # a flipped run reads up to a vector before its row
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            if lane and (start >= earliest) & (stop + VECTOR <= end):
                flip_run(out + start, data + stop, stop - start, lane)
            else:
                source = data + stop - item
                exactly(out + start, source, stop - start, -1, item, out + begin, out + end)

    return write


def shift_by_one(lane: int) -> Compiled:
    """Copy many rows at once, then fill the one item of each that came from its neighbour."""

    def write(
        out: int, data: int, size: int, offsets: int, item: int, by: int, fill: int,
        row: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item = lane or item
        back = max(by, 0)  # the item to fill is just before an offset, or at one
        while begin < end:
            stop = min(begin + (_CACHED_BYTES // item + 1) * item, end)
            low, high = max(begin, -by * item), min(stop, size - by * item)
            memcpy(out + low, data + low + by * item, high - low)
            while row <= last:
                edge = (load(offsets, row) - back) * item
                if edge >= stop:
                    break
                if edge >= begin:
                    copy_item(out + edge, fill, item, lane)
                row += 1
            begin = stop

    return write


def shift(one_for_all: bool) -> Compiled:
    def write(
        out: int, data: int, size: int, offsets: int, item: int, by: int, rows: int, pattern: int,
        period: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        begin, end = out + begin, out + end
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            to, count = out + load(rows, row) * item, load(rows, row + 1) - load(rows, row)
            distance = by if one_for_all else load(by, row)
            gap, start = min(max(-distance, 0), count), min(start + max(distance, 0), stop)
            kept = min(stop - start, count - gap)
            if distance < 0:
                fill_run(to, gap * item, pattern, period, begin, end)
            copy_run(to + gap * item, data + start * item, kept * item, begin, end, data + size)
            done = gap + kept
            fill_run(to + done * item, (count - done) * item, pattern, period, begin, end)

    return write


def narrow_windows(item: int, size: int) -> Compiled:
    """Copy many rows at once, then fill the items that came from their neighbours."""
    word, window = np.dtype(f"u{item}"), item * size

    def write(
        out: int, data: int, data_size: int, offsets: int, lead: int, fill: int,
        row: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        items, total, blank = items_at(data, word), data_size // item, items_at(fill, word)[0]
        to, begin, end = items_at(out, word), begin // window, end // window
        reach = max(-lead, 0), max(lead + size - 1, 0)  # how far a window looks back, and ahead
        while begin < end:
            stop = min(begin + _CACHED_BYTES // window, end)
            for i in range(max(begin, reach[0]), min(stop, total - reach[1])):
                for j in range(size):
                    to[i * size + j] = items[i + lead + j]
            while row < last and load(offsets, row) < stop:
                low, high = load(offsets, row), load(offsets, row + 1)
                for edge, count in ((low, reach[0]), (high - reach[1], reach[1])):
                    for i in range(max(edge, low, begin), min(edge + count, high, stop)):
                        for j in range(size):
                            at = i + lead + j
                            inside = (at >= low) & (at < high)
                            x = items[at if inside else i]
                            to[i * size + j] = x if inside else blank
                if high > stop:
                    break
                row += 1
            begin = stop

    return write


def windows() -> Compiled:
    def write(
        out: int, data: int, data_size: int, offsets: int, item: int, size: int, lead: int,
        pattern: int, period: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        window = size * item
        lowest, highest = begin // window, end // window
        begin, end = out + begin, out + end
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            for i in range(max(start, lowest), min(stop, highest)):
                low = min(max(i + lead, start), stop)
                kept = (max(min(i + lead + size, stop), low) - low) * item
                to, gap = out + i * window, min(max(start - i - lead, 0), size) * item
                if gap:
                    fill_run(to, gap, pattern, period, begin, end)
                copy_run(to + gap, data + low * item, kept, begin, end, data + data_size)
                if gap + kept < window:
                    fill_run(to + gap + kept, window - gap - kept, pattern, period, begin, end)

    return write
