"""Launching a stable radix sort, for rows too long for the sorting networks of NumPy."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    INT64,
    DType,
    sort_key_masks,
)
from .. import threads
from ..host_memory import empty
from ..numpy.runs import running_total
from .call import Compiled
from .kernels.constants import (
    RADIX_BITS,
)
from .schedule import (
    row_shares,
)

_MOST_COUNTED = 1 << 18  # values; with more, a thread's counters do not stay in its cache


def _key_masks(dtype: DType, descending: bool) -> np.ndarray:
    """Return the masks that turn an item's bits into its sort key.

    They are the bits to flip, the bits of infinity (0 for integers), and the sign bit.
    """
    return np.array([*sort_key_masks(dtype, descending), 1 << 8 * dtype.itemsize - 1], np.uint64)


def sort_rows(
    sort: Compiled, out: np.ndarray, data: np.ndarray, starts: np.ndarray, stops: np.ndarray,
    descending: bool, indices: bool,
) -> None:  # fmt: skip
    """Sort the given rows into `out`, one thread to a row. `sort` is ``radix.sort_rows``."""
    lengths, order = stops - starts, _key_masks(data.dtype, descending)

    def sort_part(part: slice) -> None:
        longest = int(lengths[part].max())
        spare, counts = np.empty((2, longest), data.dtype), np.empty(1 << RADIX_BITS, INT64)
        spare_indices = np.empty((2, longest), INT64) if indices else 0
        scratch = counts, spare, spare_indices, longest
        sort(out, data, starts, stops, order, *scratch, part.start, part.stop)

    threads.run_kernel(sort_part, row_shares(data, running_total(lengths)))


def _first_places(counts: np.ndarray) -> np.ndarray:
    """Find where each thread writes each digit: the output is ordered by digit, then by thread."""
    return np.ascontiguousarray(counts.T.cumsum().reshape(counts.T.shape).T - counts)


def argsort_by_counting(run: Compiled, out: np.ndarray, row: np.ndarray, descending: bool) -> bool:
    """If the integers in `row` lie in a narrow range, write the indices that sort them to `out`.

    Return whether they did. Such keys are usual in `group_by`. `run` is ``radix.by_counting``.
    """
    least, greatest, parts = row.min(), row.max(), threads.slices(len(row), row.nbytes)
    digits = int(greatest) - int(least) + 1
    if digits > min(_MOST_COUNTED, len(row) // len(parts)):
        return False
    origin, sign = (greatest, -1) if descending else (least, 1)

    def each_part(places: np.ndarray, to: np.ndarray | int) -> None:
        def run_part(i: int) -> None:
            run(places[i], to, row, int(origin.astype(INT64)), sign, parts[i].start, parts[i].stop)

        threads.run_kernel(run_part, range(len(parts)))

    counts = np.zeros((len(parts), digits), INT64)
    each_part(counts, 0)
    each_part(_first_places(counts), out)
    return True


def sort_giant(run: Compiled, row: np.ndarray, descending: bool, with_indices: bool) -> np.ndarray:
    """Sort one very long row on all threads, and return its sorted values or their indices.

    `run` is the kernel ``radix.one_pass``.
    """
    order = _key_masks(row.dtype, descending)
    parts, size = threads.slices(len(row), row.nbytes), len(row) if with_indices else 0
    values, indices = empty((2, len(row)), row.dtype), empty((2, size), INT64)
    values[0], indices[0] = row, np.arange(size)

    def each_part(places: np.ndarray, shift: int, side: int, moving: bool) -> None:
        def run_part(i: int) -> None:
            words, to = values[side, parts[i]], values[1 - side] if moving else 0
            numbers = indices[side, parts[i]] if with_indices else 0
            run(places[i], shift, order, len(words), words, numbers, to, indices[1 - side])

        threads.run_kernel(run_part, range(len(parts)))

    words = row.view(f"u{row.itemsize}")
    varying = int(np.bitwise_or.reduce(words) ^ np.bitwise_and.reduce(words))
    # Digits that are the same in every item need no pass. Floats get every pass, because their sort
    # keys differ from their bits.
    shifts = [
        shift
        for shift in range(0, 8 * row.itemsize, RADIX_BITS)
        if row.dtype.kind == "f" or varying >> shift & (1 << RADIX_BITS) - 1
    ]
    for number, shift in enumerate(shifts):
        counts = np.zeros((len(parts), 1 << RADIX_BITS), INT64)
        each_part(counts, shift, number % 2, False)
        each_part(_first_places(counts), shift, number % 2, True)
    return (indices if with_indices else values)[len(shifts) % 2]
