"""Kernels that join several arrays row by row, writing the items and `out_offsets`.

Each input is a *part*, which five fields describe: `data`, its `size` in bytes, `offsets`, `width`
and `pitch`. If `offsets` is 0, every row of the part has `width` items, and successive rows start
`pitch` items apart. A pitch of 0 repeats one row. ``kernels/__init__.py`` describes the other
arguments.
"""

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
    """Copy one row of a part to the address `to`, and return the row's length in items."""
    start = load(offsets, row) if offsets else row * pitch
    length: int = load(offsets, row + 1) - start if offsets else width
    copy_run(to, data + start * item, length * item, begin, end, data + size)
    return length


def join_two() -> Compiled:
    """Join two parts, whose fields are passed as arguments."""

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
    """Join `count` parts, whose fields are read from `table`."""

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
    """Write the fields of part `p` into the table that `join_many` reads.

    A kernel does this because Python is slow to get the addresses of arrays.
    """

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
