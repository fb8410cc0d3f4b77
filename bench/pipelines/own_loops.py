"""`ragged.map_rows` beside a hand-written Numba loop over the same offsets, on one thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np

import ragged

from . import Job


def rises(row: np.ndarray) -> int:
    count = 0
    for i in range(1, len(row)):
        count += row[i] > row[i - 1]
    return count


def rises_by_hand(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(out)):
        count = 0
        # Unsigned indices spare Numba's test for negative ones, which prevents vectorisation.
        for i in range(np.uint64(offsets[row] + 1), np.uint64(offsets[row + 1])):
            count += data[i] > data[i - np.uint64(1)]
        out[row] = count
    return out


def spaced(row: np.ndarray) -> np.ndarray:
    """Keep each item that is more than 1 away from the last item kept."""
    kept, count, last = np.empty_like(row), 0, np.inf
    for x in row:
        if abs(x - last) > 1:
            kept[count], last = x, x
            count += 1
    return kept[:count]


def spaced_by_hand(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept, ends, count = np.empty_like(data), np.zeros_like(offsets), 0
    for row in range(len(offsets) - 1):
        last = np.inf
        for i in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            if abs(data[i] - last) > 1:
                kept[count], last = data[i], data[i]
                count += 1
        ends[row + 1] = count
    return kept[:count], ends


@cache
def _compiled(loop: Callable[..., Any]) -> Any:
    import numba

    return numba.njit(loop)


def _check(ours: Any, theirs: Any) -> None:
    is_ragged = isinstance(ours, ragged.RaggedArray)
    np.testing.assert_equal((ours.data, ours.offsets) if is_ragged else ours, theirs)


@contextmanager
def _case(
    function: Any, by_hand: Any, rows: int, mean: int, goal: float | None, scale: float
) -> Iterator[Job]:
    rng = np.random.default_rng(0)
    lengths = rng.poisson(mean, max(int(rows * scale), 32))
    a = ragged.RaggedArray.from_lengths(rng.standard_normal(lengths.sum(), np.float32), lengths)
    peer = partial(_compiled(by_hand), a.data, a.offsets)
    yield Job(lambda: ragged.map_rows(function, a), [("Numba loop", peer)], _check, goal)


_RISES, _SPACED = partial(_case, rises, rises_by_hand), partial(_case, spaced, spaced_by_hand)
CASES = {
    "map_rows: count the rises in rows of 3 items": partial(_RISES, 3_000_000, 3, 1.2),
    "map_rows: count the rises in rows of 1,000 items": partial(_RISES, 20_000, 1000, 1.2),
    "map_rows: thin out rows of 50 items": partial(_SPACED, 200_000, 50, 1.2),
    "map_rows: count the rises in 32 rows": partial(_RISES, 32, 20, None),
}
