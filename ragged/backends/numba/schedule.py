"""Sharing rows between threads when each row is one job.

Long rows are cut into pieces of a fixed size, so that every thread can work on one giant row and
the result does not depend on how many do.
"""

from __future__ import annotations

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .. import threads
from .remap import ROW_COST

PIECE_ELEMENTS = 1 << 17


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for a read-only array, unless every input is one."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_matrix(array: np.ndarray) -> np.ndarray:
    """1-D for scalar items, or else 2-D."""
    return array.reshape(-1) if array.size == len(array) else array.reshape(len(array), -1)


def row_shares(data: np.ndarray, offsets: np.ndarray, at_least: int = 1) -> list[slice]:
    """Stretches of whole rows. There are more than threads, as some may hold only long rows."""
    rows, item = len(offsets) - 1, data.nbytes // len(data)
    work = offsets.item(-1) * item + ROW_COST * rows
    count = threads.shares(work)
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
    size = max(8, PIECE_ELEMENTS // data[0].size)
    rows = np.unique(offsets.searchsorted(np.arange(0, len(data), size), "right") - 1)
    rows = rows[offsets[rows + 1] - offsets[rows] > size]
    counts = -((offsets[rows] - offsets[rows + 1]) // size)
    firsts = counts.cumsum() - counts
    starts = (offsets[rows] - firsts * size).repeat(counts) + np.arange(counts.sum()) * size
    stops = np.minimum(starts + size, offsets[rows + 1].repeat(counts))
    return Pieces(size, rows, firsts, read_only(starts), read_only(stops))
