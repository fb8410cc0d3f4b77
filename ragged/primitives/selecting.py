"""The primitives that number items, or choose some of each row."""

from __future__ import annotations

from ..basics.layouts import Packed
from .devices import Buffer
from .dispatch import launcher


def number(rows: Packed[Buffer], starts: Buffer | int, stride: int) -> Buffer:
    """``starts[r] + t * stride`` for item t of row r. A number stands for ``r * starts``."""
    launch = launcher(
        "number", rows.offsets, rows.total + rows.offsets.size, hasattr(starts, "device")
    )
    return launch(rows, starts, stride)


def locate(offsets: Buffer, picks: Buffer, rows: Buffer) -> Buffer:
    """Positions in rows as flat indices, or -1 out of range. `rows` are the offsets of `picks`.

    A negative one counts from the end.
    """
    return launcher("locate", picks, picks.size + rows.size)(offsets, picks, rows)


def compress(data: Buffer, flags: Buffer, count: int) -> Buffer:
    """The `count` items, of any dtype, whose flags are true."""
    return launcher("compress", data, data.size + flags.size)(data, flags, count)


def top(
    data: Buffer, offsets: Buffer, longest: int, kept: Packed[Buffer], most: int, descending: bool
) -> Buffer:
    """The first of `sort`'s indices in each row: as many as `kept` has, which is up to `most`."""
    launch = launcher("top", data, data.size + offsets.size, descending)
    return launch(data, offsets, longest, kept, most, descending)


def ranked(data: Buffer, offsets: Buffer, longest: int, q: float) -> Buffer:
    """``[rows, 3]``: of each sorted row, item ``int(q * last)``, the next if any, and the last.

    `data` is not empty. An empty row gives any values, and so do the first two beside a NaN.
    """
    return launcher("ranked", data, data.size + offsets.size)(data, offsets, longest, q)
