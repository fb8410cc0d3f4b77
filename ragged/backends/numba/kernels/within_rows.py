"""Kernels that copy items within their rows: reversing, shifting and sliding windows.

``kernels/__init__.py`` describes the arguments that kernels share.
"""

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
    stride_words,
)
from .simd.memory import items_at, load, memcpy

_CACHED_BYTES = 1 << 16


def reverse(word_bytes: int) -> Compiled:
    """Reverse the order of the items in each row."""
    copy_strided = stride_words if word_bytes else stride_items

    def write(
        out: int, data: int, offsets: int, item: int, first: int, last: int, begin: int, end: int
    ) -> None:
        item = word_bytes or item
        earliest = max(begin, VECTOR)  # a flipped run reads up to a vector before its row
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            if word_bytes and (start >= earliest) & (stop + VECTOR <= end):
                flip_run(out + start, data + stop, stop - start, word_bytes)
            else:
                source = data + stop - item
                copy_strided(out + start, source, stop - start, -1, item, out + begin, out + end)

    return write


def shift_by_one(word_bytes: int) -> Compiled:
    """Set ``out[i] = data[i + by]`` within each row, where `by` is 1 or -1.

    The kernel copies many rows at once. It then writes `fill` over the one item of each row that
    came from a neighbouring row.
    """

    def write(
        out: int, data: int, size: int, offsets: int, item: int, by: int, fill: int,
        row: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item = word_bytes or item
        # `fill` replaces each row's last item if `by` is 1, and its first item if `by` is -1.
        back = max(by, 0)
        while begin < end:
            stop = min(begin + (_CACHED_BYTES // item + 1) * item, end)
            low, high = max(begin, -by * item), min(stop, size - by * item)
            memcpy(out + low, data + low + by * item, high - low)
            while row <= last:
                edge = (load(offsets, row) - back) * item
                if edge >= stop:
                    break
                if edge >= begin:
                    copy_item(out + edge, fill, item, word_bytes)
                row += 1
            begin = stop

    return write


def shift(one_for_all: bool) -> Compiled:
    """Set item ``i`` of each row to item ``i + by`` of its input row, or to the fill value.

    `by` is an integer if `one_for_all`, or else an array with one for each row. `rows` holds the
    offsets of the output, whose rows may differ in length from those of the input.
    """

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
    """Like `windows`, for a small constant `size` and items of 1, 2, 4 or 8 bytes.

    The kernel copies the windows of many rows at once. It then rewrites those near the ends of each
    row, putting `fill` in place of items from neighbouring rows.
    """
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
    """For each item ``i``, copy the window of `size` items that starts at item ``i + lead``.

    Positions outside the item's row get the fill value. `data_size` is the size of `data` in bytes.
    """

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
