"""Kernels that write a *grid*, which is a padded array with room for `width` items in each row.

A batch-major grid has the shape ``(rows, width)``, and a time-major grid ``(width, rows)``.
``kernels/__init__.py`` describes the arguments that all kernels share. These take some more:

* `limit` is the most items that a row keeps: its last ones if `keep_end`, or else its first.
* `at_end` is 1 if each row's items come after its padding. `from_end` is the same flag for an
  input grid, and `to_end` for an output grid.
* The time-major kernels, named ``*_columns``, write the rows in ``range(low, last)``, `batch` rows
  at a time, at the time steps in ``range(first_step, last_step)``.

Flags are 0 or 1, so ``a - b & -flag`` is ``a - b`` if the flag is set, and otherwise 0. The kernels
use this form to avoid a branch.
"""

from __future__ import annotations

from .constants import LINE
from .decorators import Compiled
from .runs import copy_item, copy_run, fill_run, stride_items, stride_words
from .simd.memory import branchless_if, fence, load, prefetch, stream_line


def pad_rows() -> Compiled:
    """Copy ragged rows into a batch-major grid, and fill the padding."""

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


def end_items(word_bytes: int) -> Compiled:
    """Copy each row's first item, or its last if `keep_end`. An empty row gets `fill`."""

    def write(
        out: int, item: int, data: int, offsets: int, keep_end: int, fill: int,
        first: int, last: int,
    ) -> None:  # fmt: skip
        item = word_bytes or item
        for row in range(first, last):
            prefetch(data + (load(offsets, min(row + 32, last)) - keep_end) * item)
            filled = load(offsets, row) < load(offsets, row + 1)
            source = data + (load(offsets, row + keep_end) - keep_end) * item
            copy_item(out + row * item, branchless_if(filled, source, fill), item, word_bytes)

    return write


def pad_columns(word_bytes: int) -> Compiled:
    """Copy ragged rows into a time-major grid, and fill the padding."""

    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int, limit: int,
        keep_end: int, at_end: int, fill: int, rows: int,
        batch: int, low: int, last: int, first_step: int, last_step: int,
    ) -> None:  # fmt: skip
        item = word_bytes or item
        while low < last:
            high = min(low + batch, last)
            for t in range(first_step, last_step):
                for row in range(low, high):
                    start, stop = load(offsets, row), load(offsets, row + 1)
                    kept = min(stop - start, limit)
                    j = t - (width - kept & -at_end)
                    source = data + (start + (stop - kept - start & -keep_end) + j) * item
                    source = branchless_if((j >= 0) & (j < kept), source, fill)
                    copy_item(out + (t * rows + row) * item, source, item, word_bytes)
            low = high

    return write


def mask() -> Compiled:
    """Write a batch-major grid of bools that tells items from padding.

    Each row has two parts: items and then padding, or the reverse if `at_end`. `left` is the fill
    pattern for the first part, and `right` for the second.
    """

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
    """Reverse the items at the start of each row of a batch-major grid, and copy its padding.

    `narrow` means that an item has 1, 2, 4 or 8 bytes.
    """
    copy_strided = stride_words if narrow else stride_items

    def write(
        out: int, item: int, width: int, data: int, size: int, offsets: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        slot, begin, end = width * item, out + begin, out + end
        for row in range(first, last):
            to, kept = out + row * slot, (load(offsets, row + 1) - load(offsets, row)) * item
            padding = data + row * slot + kept
            copy_strided(to, padding - item, kept, -1, item, begin, end)
            copy_run(to + kept, padding, slot - kept, begin, end, data + size)

    return write


def slide_rows() -> Compiled:
    """Move each row's items to one end of a batch-major grid, and pad with the pattern `zeros`."""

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


def realign_columns(word_bytes: int, reverse: bool) -> Compiled:
    """Do the work of `slide_rows` or, if `reverse`, of `reverse_rows` on a time-major grid.

    The grid has `rows` rows in all, and `offsets` describes those from row `origin` onwards.
    `zeros` is the address of one zeroed item, not a fill pattern as in `slide_rows`. With
    `streams`, items are whole cache lines, and are written past the cache.
    """

    def write(
        out: int, item: int, width: int, data: int, offsets: int, from_end: int, to_end: int,
        zeros: int, origin: int, rows: int, streams: int,
        batch: int, low: int, last: int, first_step: int, last_step: int,
    ) -> None:  # fmt: skip
        item = word_bytes or item
        while low < last:
            high = min(low + batch, last)
            for t in range(first_step, last_step):
                for row in range(low, high):
                    length = load(offsets, row + 1) - load(offsets, row)
                    column, j = data + (origin + row) * item, t - (width - length & -to_end)
                    if reverse:
                        source = column + branchless_if(t < length, length - 1 - t, t) * rows * item
                    else:
                        source = column + (j + (width - length & -from_end)) * rows * item
                        source = branchless_if((j >= 0) & (j < length), source, zeros)
                    to = out + (t * rows + origin + row) * item
                    if streams and not word_bytes:
                        for done in range(0, item, LINE):
                            stream_line(to + done, source + done)
                    else:
                        copy_item(to, source, item, word_bytes)
            low = high
        fence(0)

    return write
