"""Kernels that copy rows into *packed* form: back to back, at the positions that `offsets` gives.

A *grid* is a padded array with `width` slots for each row. `at_end` is 1 if each row's items come
after its padding. ``kernels/__init__.py`` describes the arguments that all kernels share.
"""

from __future__ import annotations

from .constants import LINE, STREAM_FROM, VECTOR
from .decorators import Compiled
from .runs import copy_run, fill_exactly, flip_run, stride_items, stride_words
from .simd.memory import load, prefetch, prevent_unrolling, repeat_word


def copy_spans() -> Compiled:
    """Copy each row from the consecutive items that begin at ``data[starts[row]]``."""

    def write(
        out: int, offsets: int, data: int, size: int, item: int, starts: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        # The rows may be scattered, so the CPU cannot prefetch them by itself.
        lines = min((end - begin) // (LINE * (last - first)) + 1, 8)
        ahead, begin, end = 32 // lines, out + begin, out + end
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            coming = data + load(starts, min(row + ahead, last - 1)) * item
            for line in range(lines):
                prefetch(coming + LINE * line)
                prevent_unrolling(line)
            prefetch(coming + VECTOR - 1)  # even a tiny row is read as a whole vector
            source = data + max(load(starts, row), 0) * item
            copy_run(out + start, source, stop - start, begin, end, data + size)

    return write


def unpad() -> Compiled:
    """Copy each row out of a grid of shape ``(rows, width)``."""

    def write(
        out: int, offsets: int, data: int, size: int, item: int, width: int, at_end: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        ahead = (1024 // slot + 2) * slot  # skipping padding defeats the CPU's prefetcher
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            source = data + row * slot + at_end * (slot - stop + start)
            prefetch(source + ahead)
            prefetch(source + ahead + LINE)
            copy_run(out + start, source, stop - start, begin, end, data + size)

    return write


def strided(word_bytes: int, time_major: bool) -> Compiled:
    """Copy rows whose items lie `stride` items apart in `data`.

    `where` is an array of each row's first index. If `time_major`, `data` is a grid of shape
    ``(width, rows)``, and `where` is that width.
    """
    copy_strided = stride_words if word_bytes else stride_items

    def write(
        out: int, offsets: int, data: int, size: int, item: int, stride: int, where: int,
        at_end: int, first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, begin, end = word_bytes or item, out + begin, out + end
        for row in range(first, last):
            start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            at = row + at_end * (where - length) * stride if time_major else load(where, row)
            to, source, run = out + start * item, data + at * item, length * item
            inside = (source + item - run - VECTOR >= data) & (source < data + size)
            if word_bytes and (stride == -1) & inside & (to >= begin) & (to + run + VECTOR <= end):
                flip_run(to, source + item, run, word_bytes)
            else:
                copy_strided(to, source, run, stride, item, begin, end)

    return write


def spread(word_bytes: int) -> Compiled:
    """Fill each row with copies of ``values[row]``."""
    copy_strided = stride_words if word_bytes else stride_items

    def write(
        out: int, offsets: int, values: int, size: int, item: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, begin, end = word_bytes or item, out + begin, out + end
        for row in range(first, last):
            to, stop = out + load(offsets, row) * item, out + load(offsets, row + 1) * item
            source, to = values + row * item, max(to, begin)
            if word_bytes and (stop - to < STREAM_FROM) & (max(to, stop) + VECTOR <= end):
                while stop - to > 8 * VECTOR:
                    for k in range(4):
                        repeat_word(to + k * VECTOR, source, word_bytes)
                    # Round down to a multiple of VECTOR, so that no store spans two cache lines.
                    to = to + 4 * VECTOR & -VECTOR
                    prevent_unrolling(to)
                while True:
                    repeat_word(to, source, word_bytes)
                    to += VECTOR
                    prevent_unrolling(to)
                    if to >= stop:
                        break
            elif word_bytes and min(stop, end) - to >= 2 * LINE:
                # The row's first two cache lines serve as the fill pattern for the rest.
                copy_strided(to, source, 2 * LINE, 0, item, begin, end)
                fill_exactly(to, stop - to, to, 0, to + 2 * LINE, end)
            else:
                copy_strided(to, source, stop - to, 0, item, begin, end)

    return write
