"""The primitives that number items, or choose some of each row."""

from __future__ import annotations

from ..basics.layouts import Packed
from .devices import Buffer
from .dispatch import launcher


def number(rows: Packed[Buffer], starts: Buffer | int, stride: int) -> Buffer:
    """Return ``starts[r] + t * stride`` for item ``t`` of row ``r``.

    If `starts` is an integer, row ``r`` starts at ``r * starts``.
    """
    launch = launcher(
        "number", rows.offsets, rows.total + rows.offsets.size, hasattr(starts, "device")
    )
    return launch(rows, starts, stride)


def locate(offsets: Buffer, picks: Buffer, rows: Buffer) -> Buffer:
    """Convert positions within rows to flat indices, giving -1 for a position out of range.

    `rows` are the offsets of `picks`. A negative position counts from the end of its row.
    """
    return launcher("locate", picks, picks.size + rows.size)(offsets, picks, rows)


def compress(data: Buffer, flags: Buffer, count: int) -> Buffer:
    """The `count` items, of any dtype, whose flags are true."""
    return launcher("compress", data, data.size + flags.size)(data, flags, count)


def top(
    data: Buffer, offsets: Buffer, longest: int, kept: Packed[Buffer], most: int, descending: bool
) -> Buffer:
    """Return the first few of `sort`'s indices for each row.

    The row lengths of `kept` say how many, and `most` is the greatest of those lengths. `longest`
    is the length of the longest input row.
    """
    launch = launcher("top", data, data.size + offsets.size, descending)
    return launch(data, offsets, longest, kept, most, descending)


def ranked(data: Buffer, offsets: Buffer, longest: int, q: float) -> Buffer:
    """Return ``[rows, 3]``: the three items of each sorted row that its quantile `q` needs.

    They are item ``int(q * (length - 1))``, the next item if there is one, and the last item.
    `data` must not be empty. The values are unspecified for an empty row, and so are the first two
    for a row that contains a NaN.
    """
    return launcher("ranked", data, data.size + offsets.size)(data, offsets, longest, q)
