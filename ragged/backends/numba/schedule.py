"""Sharing work between threads: copies by their bytes, and computations by rows.

For computations, long rows are cut into pieces of a fixed size, so that every thread can work on
one giant row and the result does not depend on how many do.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from ...basics.dtypes import DType
from .. import threads
from ..host_memory import empty
from ..numpy.runs import running_total
from .compiling import Compiled, inlined
from .simd.memory import load

ROW_COST = 32  # a row takes about as long as this many bytes
PIECE_ELEMENTS = 1 << 17
SHORT = 8  # rows up to this long take a fixed number of steps, and so no mispredicted branch
CACHED_BYTES = 1 << 19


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
        goal = threads.edge(work, share, shares)
        row = bisect_right(range(rows), goal, key=lambda r: start(r) * item + ROW_COST * r) - 1
        return row, min((goal - ROW_COST * row) // item, start(row + 1)) * item

    def write_share(share: int) -> None:
        (first, begin), (last, end) = edges[share : share + 2]
        write(*arguments, first, last + 1, begin, end)

    edges = [(0, 0), *map(edge, range(1, shares)), (rows - 1, size)]
    threads.run_kernel(write_share, range(shares))


def row_shares(data: np.ndarray, offsets: np.ndarray, at_least: int = 1) -> list[slice]:
    """Stretches of whole rows, none with more than its share of either the items or the rows.

    There are more than threads, as some may hold only long rows.
    """
    rows, total = len(offsets) - 1, offsets.item(-1)
    count = threads.shares(total * (data.nbytes // len(data)) + ROW_COST * rows)
    if count == at_least == 1:
        return [slice(0, rows)]
    count = max(2 * count if count > 1 else 1, at_least)
    by_items = offsets.searchsorted([total * i // count for i in range(1, count)]).tolist()
    cuts = {*by_items, *(rows * i // count for i in range(count + 1))}
    return list(starmap(slice, pairwise(sorted(cuts))))


def piece_size(data: np.ndarray) -> int:
    return max(8, PIECE_ELEMENTS // (data.size // len(data)))


class Runs(NamedTuple):
    """Stretches of items, in shares for threads. Those over `longest` count as empty."""

    starts: np.ndarray
    stops: np.ndarray
    longest: int
    parts: list[slice]

    @staticmethod
    def of_rows(data: np.ndarray, offsets: np.ndarray, longest: int = 0) -> Runs:
        return Runs(offsets, offsets[1:], longest or piece_size(data), row_shares(data, offsets))

    @staticmethod
    def between(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Runs:
        """There is at least one."""
        lengths, longest = stops - starts, piece_size(data)
        edges = running_total(lengths * (lengths <= longest))
        return Runs(starts, stops, longest, row_shares(data, edges))

    def call(
        self, kernel: Compiled, out: np.ndarray, data: np.ndarray, *rest: object, scratch: int = 0
    ) -> np.ndarray:
        """``kernel(out, data, starts, stops, longest, first, last, *rest)``, for each share.

        One more argument is room for `scratch` float64s, if any are asked for.
        """
        given = out, data, self.starts, self.stops, self.longest

        def run(part: slice) -> None:
            kernel(*given, part.start, part.stop, *rest, *((np.empty(scratch),) if scratch else ()))

        threads.run_kernel(run, self.parts)
        return out

    def results(
        self, kernel: Compiled, dtype: DType, data: np.ndarray, *rest: object, scratch: int = 0
    ) -> np.ndarray:
        """`call`, with an item of output for each run."""
        out = empty((len(self.stops), *data.shape[1:]), dtype)
        return self.call(kernel, out, data, *rest, scratch=scratch)


@inlined
def run_at(starts: int, stops: int, longest: int, i: int) -> tuple[int, int]:
    start, stop = load(starts, i), load(stops, i)
    return start, stop if stop - start <= longest else start


class Pieces(NamedTuple):
    """The pieces of every row that is longer than one, in order."""

    rows: np.ndarray
    firsts: np.ndarray  # each row's first piece
    runs: Runs

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give each piece its row's value."""
        return values.repeat(np.diff(self.firsts, append=len(self.runs.stops)), 0)

    def each_row(self) -> Iterator[tuple[int, slice]]:
        """A row, and which pieces are its own."""
        edges = pairwise([*self.firsts.tolist(), len(self.runs.stops)])
        return zip(self.rows.tolist(), starmap(slice, edges), strict=True)


def long_rows(data: np.ndarray, offsets: np.ndarray, longer_than: int = 0) -> Pieces | None:
    size = piece_size(data)
    if len(data) <= (longest := max(size, longer_than)):
        return None
    rows = offsets.searchsorted(np.arange(0, len(data), longest), "right") - 1
    rows = rows[offsets[rows + 1] - offsets[rows] > longest]
    if not len(rows):
        return None
    rows = np.unique(rows)
    counts = -((offsets[rows] - offsets[rows + 1]) // size)
    firsts = counts.cumsum() - counts
    starts = (offsets[rows] - firsts * size).repeat(counts) + np.arange(counts.sum()) * size
    stops = np.minimum(starts + size, offsets[rows + 1].repeat(counts))
    return Pieces(rows, firsts, Runs.between(data, starts, stops))
