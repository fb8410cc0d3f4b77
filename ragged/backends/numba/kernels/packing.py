"""The copies that put rows back to back, in Numba."""

from __future__ import annotations

from .constants import LINE, STREAM_FROM, VECTOR
from .decorators import Compiled
from .runs import copy_run, fill_exactly, flip_run, stride_items, stride_lanes
from .simd.memory import keep_rolled, load, prefetch, repeat_lane


def copy_spans() -> Compiled:
    def write(
        out: int, offsets: int, data: int, size: int, item: int, starts: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        # The rows may be scattered, so the CPU cannot guess what comes next.
        lines = min((end - begin) // (LINE * (last - first)) + 1, 8)
        ahead, begin, end = 32 // lines, out + begin, out + end
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            coming = data + load(starts, min(row + ahead, last - 1)) * item
            for line in range(lines):
                prefetch(coming + LINE * line)
                keep_rolled(line)
            prefetch(coming + VECTOR - 1)  # even a tiny row is read as a whole vector
            source = data + max(load(starts, row), 0) * item
            copy_run(out + start, source, stop - start, begin, end, data + size)

    return write


def unpad() -> Compiled:
    def write(
        out: int, offsets: int, data: int, size: int, item: int, width: int, at_end: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        ahead = (1024 // slot + 2) * slot  # the padding hides the next row from the CPU
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            source = data + row * slot + at_end * (slot - stop + start)
            prefetch(source + ahead)
            prefetch(source + ahead + LINE)
            copy_run(out + start, source, stop - start, begin, end, data + size)

    return write


def strided(lane: int, time_major: bool) -> Compiled:
    """`where` is each row's start or, for a time-major grid, its width."""
    exactly = stride_lanes if lane else stride_items

    def write(
        out: int, offsets: int, data: int, size: int, item: int, stride: int, where: int,
        at_end: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, begin, end = lane or item, out + begin, out + end
        for row in range(first, last):
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            at = row + at_end * (where - length) * stride if time_major else load(where, row)
            to, source, run = out + start * item, data + at * item, length * item
            inside = (source + item - run - VECTOR >= data) & (source < data + size)
            if lane and (stride == -1) & inside & (to >= begin) & (to + run + VECTOR <= end):
                flip_run(to, source + item, run, lane)
            else:
                exactly(to, source, run, stride, item, begin, end)

    return write


def spread(lane: int) -> Compiled:
    exactly = stride_lanes if lane else stride_items

    def write(
        out: int, offsets: int, values: int, size: int, item: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, begin, end = lane or item, out + begin, out + end
        for row in range(first, last):
            to, stop = out + load(offsets, row) * item, out + load(offsets, row + 1) * item
            source, to = values + row * item, max(to, begin)
            if lane and (stop - to < STREAM_FROM) & (max(to, stop) + VECTOR <= end):
                while stop - to > 8 * VECTOR:
                    for k in range(4):
                        repeat_lane(to + k * VECTOR, source, lane)
                    to = to + 4 * VECTOR & -VECTOR  # so that no later store straddles two lines
                    keep_rolled(to)
                while True:
                    repeat_lane(to, source, lane)
                    to += VECTOR
                    keep_rolled(to)
                    if to >= stop:
                        break
            elif lane and min(stop, end) - to >= 2 * LINE:  # its first lines are the pattern
                exactly(to, source, 2 * LINE, 0, item, begin, end)
                fill_exactly(to, stop - to, to, 0, to + 2 * LINE, end)
            else:
                exactly(to, source, stop - to, 0, item, begin, end)

    return write
