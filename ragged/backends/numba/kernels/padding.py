"""The copies that write a grid, in Numba."""

from __future__ import annotations

from .decorators import Compiled
from .runs import copy_item, copy_run, fill_run, stride_items, stride_lanes
from .simd.memory import load, prefetch, unguessed


def pad_rows() -> Compiled:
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


def end_items(lane: int) -> Compiled:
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


def pad_columns(lane: int) -> Compiled:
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


def mask() -> Compiled:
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


def reverse_rows(narrow: bool) -> Compiled:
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


def slide_rows() -> Compiled:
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


def realign_columns(lane: int, reverse: bool) -> Compiled:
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
