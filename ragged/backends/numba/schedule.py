"""Divides a kernel's work between threads.

A copy is divided by the bytes of its output. A computation is divided by rows, and a long row is
first cut into *pieces* of a fixed size. All threads can then work on one very long row, and the
result does not depend on the number of threads.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from ...basics.dtypes import INT64, DType
from ...basics.layouts import HUGE
from .. import threads
from ..host_memory import empty
from ..numpy.runs import running_total
from .call import Call, Compiled
from .kernels.constants import LANES

ROW_COST = 32  # the overhead of one row is about the time to copy this many bytes
PIECE_ELEMENTS = 1 << 17
CACHED_BYTES = 1 << 19  # bytes that one thread can expect to keep in its cache


def write_shares(
    write: Compiled,
    arguments: tuple[Any, ...],
    start: Callable[[int], int],
    rows: int,
    item: int,
    size: int,
) -> None:
    """Call ``write(*arguments, first, last, begin, end)`` to cover an output of `size` bytes.

    Each call writes the bytes from `begin` to `end`, which lie in the rows ``range(first, last)``.
    The bytes hold whole items of `item` bytes, but may cover only part of the first and last rows.
    ``start(row)`` returns the number of items before a row.
    """
    if not size:
        return
    work = size + ROW_COST * rows
    if work < threads.SHARED_FROM or (shares := threads.shares(work)) == 1:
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


def split_range(kernel: Compiled, arguments: tuple[Any, ...], count: int, work: int) -> list[Any]:
    """Call ``kernel(*arguments, first, last)`` to cover ``range(count)``, and list what it returns.

    `work` is the number of bytes that a copy of the same duration would move.
    """
    if work < threads.SHARED_FROM:
        return [kernel(*arguments, 0, count)]
    results: list[Any] = []
    threads.run_kernel(
        lambda part: results.append(kernel(*arguments, part.start, part.stop)),
        threads.slices(count, work),
    )
    return results


def row_shares(data: np.ndarray, offsets: np.ndarray, at_least: int = 1) -> list[slice]:
    """Split the rows into ranges for threads, balancing both the items and the rows in each.

    There are more ranges than threads, because kernels skip long rows, so some ranges take no time.
    `at_least` asks for a finer split.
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
    """Return the number of items in one piece of a long row."""
    return max(8, PIECE_ELEMENTS // (data.size // len(data)))


class Runs(NamedTuple):
    """Ranges of items, such as rows or pieces. Run ``i`` is ``data[starts[i]:stops[i]]``.

    Kernels treat a run of more than `longest` items as empty. Each of the `parts` is a range of
    runs for one thread to take.
    """

    starts: np.ndarray
    stops: np.ndarray
    longest: int
    parts: list[slice]

    @staticmethod
    def of_rows(data: np.ndarray, offsets: np.ndarray, longest: int = 0) -> Runs:
        return Runs(offsets, offsets[1:], longest or piece_size(data), row_shares(data, offsets))

    @staticmethod
    def between(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Runs:
        """Return the runs from `starts` to `stops`. At least one run is required."""
        lengths, longest = stops - starts, piece_size(data)
        edges = running_total(lengths * (lengths <= longest))
        return Runs(starts, stops, longest, row_shares(data, edges))

    def call(
        self, kernel: Compiled, out: np.ndarray, data: np.ndarray, *rest: object, scratch: int = 0
    ) -> np.ndarray:
        """Call ``kernel(out, data, starts, stops, longest, first, last, *rest)`` for each part.

        If `scratch` is not 0, each call also gets its own array of that many float64s.
        """
        given = out, data, self.starts, self.stops, self.longest

        def run(part: slice) -> None:
            kernel(*given, part.start, part.stop, *rest, *((np.empty(scratch),) if scratch else ()))

        threads.run_kernel(run, self.parts)
        return out

    def results(
        self, kernel: Compiled, dtype: DType, data: np.ndarray, *rest: object, scratch: int = 0
    ) -> np.ndarray:
        """Like `call`, but allocate the output, with one item of `dtype` for each run."""
        out = empty((len(self.stops), *data.shape[1:]), dtype)
        return self.call(kernel, out, data, *rest, scratch=scratch)


class Pieces(NamedTuple):
    """The pieces of every row that is longer than one piece, in order."""

    rows: np.ndarray
    firsts: np.ndarray  # each row's first piece
    runs: Runs

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give each piece its row's value."""
        return values.repeat(np.diff(self.firsts, append=len(self.runs.stops)), 0)

    def each_row(self) -> Iterator[tuple[int, slice]]:
        """Iterate over the long rows, giving each one's index and the slice of its pieces."""
        edges = pairwise([*self.firsts.tolist(), len(self.runs.stops)])
        return zip(self.rows.tolist(), starmap(slice, edges), strict=True)


def long_rows(data: np.ndarray, offsets: np.ndarray, longer_than: int = 0) -> Pieces | None:
    """Cut up the rows that exceed both one piece and `longer_than`. Return None if none does."""
    size = piece_size(data)
    if len(data) <= (longest := max(size, longer_than)):
        return None
    # Every long row spans an index that is a multiple of `longest`, so only those are checked.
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


def _by_tiles(
    kernel: Compiled, out: np.ndarray, data: np.ndarray, offsets: np.ndarray, *rest: object
) -> tuple[np.ndarray, Runs]:
    """Call ``kernel(out, data, offsets, left, first, last, *rest)``; return the rows left over.

    The kernel takes *tiles* of eight short rows. It leaves the rows that are too long for a tile,
    and the last few rows, whose tiles would read past the data.
    """
    rows = len(offsets) - 1
    tiles = max(int(offsets.searchsorted(len(data) - LANES, "right")) - 1, 0) // LANES
    parts = threads.slices(tiles, ROW_COST * rows)
    found = [*[offsets] * len(parts), np.arange(tiles * LANES, rows)]

    def run(i: int) -> None:
        first, last = parts[i].start * LANES, parts[i].stop * LANES
        left = np.empty(1 + min(last - first, len(data) // LANES), INT64)
        left[0] = 0
        kernel(out, data, offsets, left, first, last, *rest)
        found[i] = left[1 : 1 + left[0]]

    threads.run_kernel(run, range(len(parts)))
    left = np.concatenate(found)
    return left, Runs.between(data, offsets[left], offsets[left + 1])


def for_each_row(
    call: Call,
    kernel: Compiled,
    dtype: DType,
    *,
    tile_kernel: tuple[Any, ...] | None = None,
    finish_long_rows: Callable[..., None] | None = None,
    scratch: int = 0,
    reduces: bool = True,
) -> Callable[..., np.ndarray]:
    """Prepare ``run(data, offsets, *rest)``, for a kernel with the arguments of `Runs.call`.

    The result has one item of `dtype` for each row if `reduces`, and otherwise for each input item.
    `tile_kernel` is the name and variant of a kernel that takes eight short rows at once.
    ``finish_long_rows(out, data, offsets, pieces, *rest)`` writes the results of the long rows.
    """
    item_shape, allocate = call.item_shape, call.empty

    def run_small(data: np.ndarray, offsets: np.ndarray, *rest: object) -> np.ndarray:
        rows = len(offsets) - 1
        out = allocate((rows, *item_shape) if reduces else data.shape, dtype)
        if scratch:
            rest = (*rest, np.empty(scratch))
        kernel(out, data, offsets, offsets[1:], HUGE, 0, rows, *rest)
        return out

    if not call.large:
        return run_small
    of_tiles = call.kernel(*tile_kernel) if tile_kernel and call.width == 1 else None

    def run_large(data: np.ndarray, offsets: np.ndarray, *rest: object) -> np.ndarray:
        rows = len(offsets) - 1
        out = empty((rows, *item_shape) if reduces else data.shape, dtype)
        if of_tiles is None or rows < LANES * LANES or len(data) > (LANES - 2) * rows:
            Runs.of_rows(data, offsets).call(kernel, out, data, *rest, scratch=scratch)
        else:  # the rows are so short on average that few can be too long for a tile
            left, runs = _by_tiles(of_tiles, out, data, offsets, *rest)
            if reduces:
                out[left] = runs.results(kernel, dtype, data, *rest, scratch=scratch)
            else:
                runs.call(kernel, out, data, *rest, scratch=scratch)
        if finish_long_rows is not None and (pieces := long_rows(data, offsets)):
            with np.errstate(all="ignore"):
                finish_long_rows(out, data, offsets, pieces, *rest)
        return out

    return run_large
