"""How the primitives are told where rows are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

Buffer: TypeAlias = Any
"""A C-contiguous ``numpy.ndarray`` or ``DeviceArray``. Axis 0 counts items."""

HUGE = 2**52
"""Beyond any length. Counts and bounds are clipped to it, so that sums of them cannot overflow."""


@dataclass(slots=True)
class Rows:
    """`count` rows in `data`. Positions count items; index arrays are int64.

    A row has ``offsets[r + 1] - offsets[r]`` items, or `width` if there are no offsets. It begins
    at ``starts[r]``, or else at ``origin + r * pitch``, or else at ``offsets[r]``.
    """

    data: Buffer
    count: int
    offsets: Buffer | None = None
    width: int = 0
    pitch: int | None = None
    stride: int = 1  # from one item of a row to the next
    origin: int = 0
    starts: Buffer | None = None  # such rows are as long as the rows they are copied to
    limit: int = HUGE  # longer rows are cut to this
    at_end: bool = False  # the items lie at the end of the padded row, or of the uncut row
    picks: Buffer | None = None  # row r is row picks[r] of those described above

    @property
    def packed(self) -> bool:
        return self.pitch is None and self.starts is None


def grid(data: Buffer, count: int, width: int, time_major: bool = False) -> Rows:
    """The rows of a dense batch whose first two axes were merged to give `data`."""
    if time_major:
        return Rows(data, count, None, width, 1, count)
    return Rows(data, count, None, width, width)


@dataclass(slots=True)
class First:
    """Where reading starts in a row of L items: ``lengths * L + constant + per_row[r]``."""

    lengths: int = 0
    constant: int = 0
    per_row: Buffer | None = None


START = First()
LAST = First(1, -1)

KEEP: Any = object()
"""As `rest`: keep the source's own item. Both sides must have the same dense layout."""


@dataclass(slots=True)
class Plan:
    """The rows of a result."""

    offsets: Buffer
    starts: Buffer | None  # of each row in the source
    # The total, shortest and longest length; the shortest is negative if a row breaks a rule.
    # Calling it is what waits for a GPU.
    summary: Callable[[], tuple[int, int, int]]


def item_bytes(data: Buffer) -> int:
    size: int = data.dtype.itemsize * prod(data.shape[1:])
    return size
