"""A stable radix sort, for rows too long for NumPy's sorting networks.

It moves the items' own bits, as unsigned words, and works out each one's key as it goes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from ...basics.dtypes import INT64, DType, sort_key_masks
from .. import threads
from ..host_memory import empty
from ..numpy.runs import running_total
from .compiling import Compiled, Kernel, inlined
from .schedule import row_shares
from .simd.memory import items_at, load, memcpy, store

_WIDE_DIGIT = 11  # bits; 8 for rows too short to repay that many counters
_WIDE_FROM = 4096
_UINT64 = np.dtype(np.uint64)


def _order(dtype: DType, descending: bool) -> np.ndarray:
    """The bits to flip, infinity's bits or 0, and the sign bit."""
    return np.array([*sort_key_masks(dtype, descending), 1 << 8 * dtype.itemsize - 1], _UINT64)


@inlined
def _pass(
    places: int, bits: int, shift: int, order: int, count: int,
    words: Any, indices: int, to: Any, indices_to: int, moving: bool,
) -> None:  # fmt: skip
    """Step each word's place, by its digit. If `moving`, put it there, with any index."""
    masks = items_at(order, _UINT64)
    flip, infinity, sign, last = masks[0], masks[1], masks[2], uint64((1 << bits) - 1)
    for i in range(count):
        key = uint64(words[i])
        if infinity:  # zeros tie, and NaN is last
            size = key & ~sign
            key = sign - size if key & sign else sign + size
            key = ~flip if size > infinity else key
        digit = ((key ^ flip) >> uint64(shift)) & last
        place = load(places, digit)
        store(places, digit, place + 1)
        if moving:
            to[place] = words[i]
            if indices:
                store(indices_to, place, load(indices, i))


def sort_rows(
    out: np.ndarray, data: np.ndarray, starts: np.ndarray, stops: np.ndarray, descending: bool,
    indices: bool,
) -> None:  # fmt: skip
    sort, lengths = _sort_rows(data.itemsize), stops - starts
    order = _order(data.dtype, descending)

    def sort_part(part: slice) -> None:
        longest = int(lengths[part].max())
        spare, counts = np.empty((2, longest), data.dtype), np.empty(1 << _WIDE_DIGIT, INT64)
        spare_indices = np.empty((2, longest), INT64) if indices else 0
        scratch = counts, spare, spare_indices, longest
        sort(out, data, starts, stops, order, *scratch, part.start, part.stop)

    threads.run_kernel(sort_part, row_shares(data, running_total(lengths)))


@Kernel
def _sort_rows(size: int) -> Compiled:
    """Writes indices if there is spare room for them, or else values."""
    word = np.dtype(f"u{size}")

    def sort(
        out: int, data: int, starts: int, stops: int, order: int, counts: int, here: int,
        indices: int, longest: int, first: int, last: int,
    ) -> None:  # fmt: skip
        there, other_indices = here + longest * size, indices and indices + longest * 8
        for row in range(first, last):
            start, length = load(starts, row), load(stops, row) - load(starts, row)
            bits, shift = _WIDE_DIGIT if length >= _WIDE_FROM else 8, 0
            memcpy(here, data + start * size, length * size)
            for i in range(length if indices else 0):
                store(indices, i, i)
            while shift < 8 * size:
                words, to = items_at(here, word), items_at(there, word)
                for digit in range(1 << bits):
                    store(counts, digit, 0)
                _pass(counts, bits, shift, order, length, words, 0, to, 0, False)
                total = most = 0
                for digit in range(1 << bits):
                    count = load(counts, digit)
                    store(counts, digit, total)
                    total, most = total + count, max(most, count)
                if most < length:
                    _pass(
                        counts, bits, shift, order, length, words, indices, to, other_indices, True
                    )
                    here, there, indices, other_indices = there, here, other_indices, indices
                shift += bits
            item = 8 if indices else size
            memcpy(out + start * item, indices or here, length * item)

    return sort


@Kernel
def _one_pass(size: int) -> Compiled:
    """Only counts, if there is nowhere to move words to."""
    word = np.dtype(f"u{size}")

    def run(
        places: int, shift: int, order: int, count: int, words: int, indices: int, to: int,
        indices_to: int,
    ) -> None:  # fmt: skip
        source, target = items_at(words, word), items_at(to, word)
        _pass(
            places, _WIDE_DIGIT, shift, order, count, source, indices, target, indices_to, to != 0
        )

    return run


def sort_giant(row: np.ndarray, descending: bool, with_indices: bool) -> np.ndarray:
    """One row's values or indices, with every thread working on each pass."""
    run, order = _one_pass(row.itemsize), _order(row.dtype, descending)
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
    shifts = [  # a float's key is not its bits
        shift
        for shift in range(0, 8 * row.itemsize, _WIDE_DIGIT)
        if row.dtype.kind == "f" or varying >> shift & (1 << _WIDE_DIGIT) - 1
    ]
    for number, shift in enumerate(shifts):
        counts = np.zeros((len(parts), 1 << _WIDE_DIGIT), INT64)
        each_part(counts, shift, number % 2, False)
        places = counts.T.cumsum().reshape(counts.T.shape).T - counts  # by digit, then by thread
        each_part(np.ascontiguousarray(places), shift, number % 2, True)
    return (indices if with_indices else values)[len(shifts) % 2]
