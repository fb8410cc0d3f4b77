"""`interleave` in Numba."""

from __future__ import annotations

from .constants import PART_FIELDS
from .decorators import Compiled, inlined
from .runs import copy_run
from .simd.memory import load, store


@inlined
def _append(
    to: int, row: int, item: int, begin: int, end: int,
    data: int, size: int, offsets: int, width: int, pitch: int,
) -> int:  # fmt: skip
    """Copy a part's row, and give its length."""
    start = load(offsets, row) if offsets else row * pitch
    length: int = load(offsets, row + 1) - start if offsets else width
    copy_run(to, data + start * item, length * item, begin, end, data + size)
    return length


def join_two() -> Compiled:
    def write(
        out: int, out_offsets: int, item: int,
        data: int, size: int, offsets: int, width: int, pitch: int,
        data2: int, size2: int, offsets2: int, width2: int, pitch2: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        done = load(offsets, first) if offsets else first * width
        done += load(offsets2, first) if offsets2 else first * width2
        begin, end = out + begin, out + end
        for row in range(first, last):
            store(out_offsets, row, done)
            to = out + done * item
            done += _append(to, row, item, begin, end, data, size, offsets, width, pitch)
            to = out + done * item
            done += _append(to, row, item, begin, end, data2, size2, offsets2, width2, pitch2)

    return write


def join_many() -> Compiled:
    def write(
        out: int, out_offsets: int, item: int, table: int, count: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        done = 0
        for p in range(count):
            offsets = load(table, p * PART_FIELDS + 2)
            done += load(offsets, first) if offsets else first * load(table, p * PART_FIELDS + 3)
        for row in range(first, last):
            store(out_offsets, row, done)
            for p in range(count):
                at = table + 8 * p * PART_FIELDS
                done += _append(
                    out + done * item, row, item, out + begin, out + end,
                    load(at, 0), load(at, 1), load(at, 2), load(at, 3), load(at, 4),
                )  # fmt: skip

    return write


def describe_part() -> Compiled:
    """Writes one part's fields into the table of `join_many`. Python is slow to get addresses."""

    def describe(
        table: int, p: int, data: int, size: int, offsets: int, width: int, pitch: int
    ) -> None:
        at = table + 8 * p * PART_FIELDS
        store(at, 0, data)
        store(at, 1, size)
        store(at, 2, offsets)
        store(at, 3, width)
        store(at, 4, pitch)

    return describe
