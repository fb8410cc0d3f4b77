"""Sharing work between threads: copies by their bytes, and computations by rows.

For computations, long rows are cut into pieces of a fixed size, so that every thread can work on
one giant row and the result does not depend on how many do.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .. import threads
from .compiling import Compiled

ROW_COST = 32  # a row takes about as long as this many bytes
PIECE_ELEMENTS = 1 << 17
SHORT = 8  # rows up to this long take a fixed number of steps, and so no mispredicted branch
CACHED_BYTES = 1 << 19
_NONE = np.zeros(0, np.int64)


def write_shares(
    write: Compiled,
    arguments: tuple[Any, ...],
    start: Callable[[int], int],
    rows: int,
    item: int,
    size: int,
) -> None:
    """Call ``write(*arguments, first, last, begin, end)`` to cover an output of `size` bytes.

    Each call gets a range of rows, and one of whole items in bytes, which may cut its first and
    last row. ``start(row)`` counts the items before a row.
    """
    work = size + ROW_COST * rows
    shares = threads.shares(work)
    if shares == 1:
        write(*arguments, 0, rows, 0, size)
        return

    def edge(share: int) -> tuple[int, int]:
        goal = work * share // shares
        row = bisect_right(range(rows), goal, key=lambda r: start(r) * item + ROW_COST * r) - 1
        return row, min((goal - ROW_COST * row) // item, start(row + 1)) * item

    def write_share(share: int) -> None:
        (first, begin), (last, end) = edge(share), edge(share + 1)
        write(*arguments, first, last + 1, begin, end)

    threads.run(write_share, range(shares))


def row_shares(data: np.ndarray, offsets: np.ndarray, at_least: int = 1) -> list[slice]:
    """Stretches of whole rows. There are more than threads, as some may hold only long rows."""
    rows, item = len(offsets) - 1, data.nbytes // len(data)
    work = offsets.item(-1) * item + ROW_COST * rows
    count = threads.shares(work)
    if count == at_least == 1:
        return [slice(0, rows)]
    count = max(4 * count if count > 1 else 1, at_least)
    cuts = [
        bisect_left(
            range(rows), work * i // count, key=lambda r: offsets.item(r) * item + ROW_COST * r
        )
        for i in range(1, count)
    ]
    return [slice(low, high) for low, high in pairwise([0, *cuts, rows]) if low < high]


class Pieces(NamedTuple):
    """The pieces of every row longer than `longest`, in order."""

    longest: int
    rows: np.ndarray
    firsts: np.ndarray  # each row's first piece
    starts: np.ndarray
    stops: np.ndarray

    def shares(self, data: np.ndarray) -> list[slice]:
        size = int((self.stops - self.starts).sum()) * data[:1].nbytes
        return threads.slices(len(self.starts), size)


def long_rows(data: np.ndarray, offsets: np.ndarray) -> Pieces:
    size = max(8, PIECE_ELEMENTS // (data.size // len(data)))
    if len(data) <= size:
        return Pieces(size, _NONE, _NONE, _NONE, _NONE)
    rows = np.unique(offsets.searchsorted(np.arange(0, len(data), size), "right") - 1)
    rows = rows[offsets[rows + 1] - offsets[rows] > size]
    counts = -((offsets[rows] - offsets[rows + 1]) // size)
    firsts = counts.cumsum() - counts
    starts = (offsets[rows] - firsts * size).repeat(counts) + np.arange(counts.sum()) * size
    stops = np.minimum(starts + size, offsets[rows + 1].repeat(counts))
    return Pieces(size, rows, firsts, starts, stops)
