"""A stable radix sort, for rows too long for NumPy's sorting networks.

It moves the items' own bits, as unsigned words, and works out each one's key as it goes.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import INT64, sort_key_masks
from .raw import inlined, kernel
from .schedule import read_only

_WIDE_DIGIT = 11  # bits; 8 for rows too short to repay that many counters
_WIDE_FROM = 4096


class Order(NamedTuple):
    flip: np.uint64
    infinity: np.uint64
    sign: np.uint64


def as_words(data: np.ndarray, descending: bool) -> tuple[np.ndarray, Order]:
    masks = (*sort_key_masks(data.dtype, descending), 1 << 8 * data.itemsize - 1)
    return read_only(data.view(f"u{data.itemsize}")), Order(*map(np.uint64, masks))


@inlined
def _digit(word: Any, order: Order, shift: int, digits: int) -> Any:
    key = uint64(word)
    if order.infinity:  # zeros tie, and NaN is last
        size = key & ~order.sign
        key = order.sign - size if key & order.sign else order.sign + size
        key = ~order.flip if size > order.infinity else key
    return ((key ^ order.flip) >> uint64(shift)) & uint64(digits - 1)


@kernel
def _count(counts: np.ndarray, words: np.ndarray, order: Order, shift: int) -> None:
    counts[:] = 0
    for i in range(len(words)):
        counts[_digit(words[i], order, shift, len(counts))] += 1


@kernel
def _scatter(
    places: np.ndarray, words: np.ndarray, to: np.ndarray, indices: np.ndarray,
    indices_to: np.ndarray, order: Order, shift: int,
) -> None:  # fmt: skip
    """Move each word, and any index with it, to the next place for its digit."""
    for i in range(len(words)):
        digit = _digit(words[i], order, shift, len(places))
        place = uint64(places[digit])
        places[digit] += 1
        to[place] = words[i]
        if len(indices):
            indices_to[place] = indices[i]


@kernel
def sort_rows(
    out: np.ndarray,
    order_out: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    order: Order,
) -> None:
    """Write values to `out` or, if it is empty, indices to `order_out`."""
    longest, all_counts = (stops - starts).max(), np.empty(1 << _WIDE_DIGIT, np.int64)
    spare = np.empty((2, longest), words.dtype)
    spare_indices = np.empty((2, longest if len(order_out) else 0), np.int64)
    for row in range(len(starts)):
        start, length, side = starts[row], stops[row] - starts[row], 0
        bits = _WIDE_DIGIT if length >= _WIDE_FROM else 8
        counts, indices = all_counts[: 1 << bits], min(length, spare_indices.shape[1])
        for i in range(length):
            spare[0, i] = words[uint64(start + i)]
        for i in range(indices):
            spare_indices[0, i] = i
        for shift in range(0, 8 * words.itemsize, bits):
            _count(counts, spare[side, :length], order, shift)
            if counts[_digit(spare[side, 0], order, shift, len(counts))] == length:
                continue
            total = 0
            for digit in range(len(counts)):
                counts[digit], total = total, total + counts[digit]
            moved = spare_indices[side, :indices], spare_indices[1 - side]
            _scatter(
                counts, spare[side, :length], spare[1 - side], moved[0], moved[1], order, shift
            )
            side = 1 - side
        for i in range(indices):
            order_out[uint64(start + i)] = spare_indices[side, i]
        for i in range(length if len(out) else 0):
            out[uint64(start + i)] = spare[side, i]


def sort_giant(words: np.ndarray, order: Order, with_indices: bool) -> np.ndarray:
    """One row's values or indices, with every thread working on each pass."""
    parts = threads.slices(len(words), words.nbytes)
    size = len(words) if with_indices else 0
    values, indices = (
        host_memory.empty((2, len(words)), words.dtype),
        host_memory.empty((2, size), INT64),
    )
    values[0], indices[0] = words, np.arange(size)
    counts = np.empty((len(parts), 1 << _WIDE_DIGIT), INT64)

    def one_pass(side: int, shift: int) -> None:
        threads.run(
            lambda i: _count(counts[i], values[side, parts[i]], order, shift), range(len(parts))
        )
        places = counts.T.cumsum().reshape(counts.T.shape).T - counts  # by digit, then by thread
        places = np.ascontiguousarray(places)

        def scatter(i: int) -> None:
            moved = indices[side, parts[i]], indices[1 - side]
            _scatter(places[i], values[side, parts[i]], values[1 - side], *moved, order, shift)

        threads.run(scatter, range(len(parts)))

    shifts = range(0, 8 * words.itemsize, _WIDE_DIGIT)
    for number, shift in enumerate(shifts):
        one_pass(number % 2, shift)
    return (indices if with_indices else values)[len(shifts) % 2]
