"""Kernels that compute the offsets of a result's rows, in two passes.

First, a measuring kernel writes the length of each row to ``out[row + 1]``, where its offset will
go, and returns the total. Then `accumulate` turns the lengths into offsets. In both passes, each
thread handles the rows in ``range(first, last)``. Arrays are int64, and arrive as addresses.
"""

from __future__ import annotations

from .decorators import Compiled
from .simd.memory import load, prefetch, store

_GREATEST = 2**63 - 1


def accumulate() -> Compiled:
    """Replace lengths by offsets, counting on from the `total` of the rows before `first`.

    The kernel returns the last offset, the shortest length and the longest length.
    """

    def accumulate(offsets: int, total: int, first: int, last: int) -> tuple[int, int, int]:
        shortest, longest = _GREATEST, -_GREATEST
        for row in range(first + 1, last + 1):
            length = load(offsets, row)
            total, shortest, longest = total + length, min(shortest, length), max(longest, length)
            store(offsets, row, total)
        return total, shortest, longest

    return accumulate


def copy_lengths() -> Compiled:
    """Measure rows whose `lengths` are given."""

    def measure(out: int, lengths: int, first: int, last: int) -> int:
        total = 0
        for row in range(first, last):
            store(out, row + 1, load(lengths, row))
            total += load(lengths, row)
        return total

    return measure


def measure_rows() -> Compiled:
    """Measure the rows that `indices` selects from `rows` rows, and write their `starts`.

    If `holes`, a negative or out-of-range index selects an empty row. Otherwise a negative index
    counts from the end, and an out-of-range index gets the length -1.
    """

    def measure(
        out: int, starts: int, offsets: int, rows: int, indices: int, holes: int,
        first: int, last: int,
    ) -> int:  # fmt: skip
        total = 0
        for i in range(first, last):
            prefetch(offsets + 8 * load(indices, min(i + 32, last - 1)))
            row, start, length = load(indices, i), 0, 0 if holes else -1
            row += rows if row < 0 and not holes else 0
            if 0 <= row < rows:
                start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            store(starts, i, start)
            store(out, i + 1, length)
            total += length
        return total

    return measure


def measure_slices() -> Compiled:
    """Measure the slice ``[low:high:step]`` of each row, and write its first index to `starts`.

    `lows` is an array with one bound for each row or, if `one_low`, the bound itself. `highs` and
    `one_high` work in the same way.
    """

    def measure(
        out: int, starts: int, offsets: int, lows: int, highs: int, one_low: int, one_high: int,
        step: int, first: int, last: int,
    ) -> int:  # fmt: skip
        total, least = 0, 0 if step > 0 else -1
        for row in range(first, last):
            length = load(offsets, row + 1) - load(offsets, row)
            start = lows if one_low else load(lows, row)
            stop = highs if one_high else load(highs, row)
            start = min(start, length + least) if start >= 0 else max(start + length, least)
            stop = min(stop, length + least) if stop >= 0 else max(stop + length, least)
            span = max(stop - start if step > 0 else start - stop, 0)
            if abs(step) > 1:
                span = (span + abs(step) - 1) // abs(step)
            store(starts, row, load(offsets, row) + start)
            store(out, row + 1, span)
            total += span
        return total

    return measure
