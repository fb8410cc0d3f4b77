"""A plain Numba loop over the offsets, which is what Awkward's manual recommends for speed.

Each loop is compiled twice: for one thread, and with ``prange`` for all of them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import njit, prange

from ..cases import Case, offsets_of
from . import ALL_THREADS, ONE_THREAD


@cache
def compiled(loop: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """The loop for one thread and for all. As in ragged, a float sum may be added in any order."""
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    return {ONE_THREAD: njit(loop, **options), ALL_THREADS: njit(loop, parallel=True, **options)}


@njit(inline="always")
def _copy(out, to, data, start, count):
    # Indices into slices cannot be negative, so the loop has no check for that and is vectorised.
    target, source = out[to : to + count], data[start : start + count]
    for i in range(count):
        target[i] = source[i]


# Loops that move data take it flat, with `width` scalars to an item.


def _reverse(out, data, offsets):
    for r in prange(len(offsets) - 1):
        source, target = data[offsets[r] : offsets[r + 1]], out[offsets[r] : offsets[r + 1]]
        for i in range(len(source)):
            # An unsigned index spares the check for a negative one, which would prevent SIMD.
            target[i] = source[np.uint64(len(source) - 1 - i)]


def _reverse_wide(out, data, offsets):
    for r in prange(len(offsets) - 1):
        for i in range(offsets[r], offsets[r + 1]):
            source, target = data[offsets[r] + offsets[r + 1] - 1 - i], out[i]
            for k in range(len(source)):
                target[k] = source[k]


def _concat(out, data, offsets, other, others, width):
    for r in prange(len(offsets) - 1):
        start, stop = offsets[r] * width, offsets[r + 1] * width
        first, last = others[r] * width, others[r + 1] * width
        _copy(out, start + first, data, start, stop - start)
        _copy(out, stop + first, other, first, last - first)


def _shift_left(out, data, offsets, width):
    for r in prange(len(offsets) - 1):
        start, stop = offsets[r] * width, offsets[r + 1] * width
        if stop > start:
            _copy(out, start, data, start + width, stop - start - width)
            for i in range(stop - width, stop):
                out[i] = 0


def _last_valid(out, data, offsets, width):
    for r in prange(len(offsets) - 1):
        for k in range(width):
            is_empty = offsets[r + 1] == offsets[r]
            out[r * width + k] = 0 if is_empty else data[(offsets[r + 1] - 1) * width + k]


def _to_padded(out, data, offsets, longest, width):
    for r in prange(len(offsets) - 1):
        count = (offsets[r + 1] - offsets[r]) * width
        _copy(out, r * longest * width, data, offsets[r] * width, count)


def _from_padded(out, padded, offsets, longest, width):
    for r in prange(len(offsets) - 1):
        count = (offsets[r + 1] - offsets[r]) * width
        _copy(out, offsets[r] * width, padded, r * longest * width, count)


def _take(out, data, offsets, rows, new, width):
    for r in prange(len(rows)):
        _copy(out, new[r] * width, data, offsets[rows[r]] * width, (new[r + 1] - new[r]) * width)


def _sum(out, data, offsets):
    for r in prange(len(offsets) - 1):
        row, total = data[offsets[r] : offsets[r + 1]], out.dtype.type(0)
        for i in range(len(row)):
            total += row[i]
        out[r] = total


def _sum_wide(out, data, offsets):
    for r in prange(len(offsets) - 1):
        total = out[r]
        for i in range(offsets[r], offsets[r + 1]):
            for k in range(len(total)):
                total[k] += data[i, k]


def _cumsum(out, data, offsets):
    for r in prange(len(offsets) - 1):
        total = 0  # Numba widens this to 64 bits
        for i in range(offsets[r], offsets[r + 1]):
            total += data[i]
            out[i] = total


def _cumsum_wide(out, data, offsets):
    for r in prange(len(offsets) - 1):
        total = np.zeros(data.shape[1], data.dtype)
        for i in range(offsets[r], offsets[r + 1]):
            for k in range(len(total)):
                total[k] += data[i, k]
                out[i, k] = total[k]


def _softmax(out, data, offsets):
    for r in prange(len(offsets) - 1):
        most, total = np.float32(-np.inf), 0.0
        for i in range(offsets[r], offsets[r + 1]):
            most = max(most, data[i])
        for i in range(offsets[r], offsets[r + 1]):
            out[i] = np.exp(data[i] - most)
            total += out[i]
        for i in range(offsets[r], offsets[r + 1]):
            out[i] *= np.float32(1 / total)


def _softmax_wide(out, data, offsets):
    width = data.shape[1]
    for r in prange(len(offsets) - 1):
        most, total = np.full(width, -np.inf, data.dtype), np.zeros(width, data.dtype)
        for i in range(offsets[r], offsets[r + 1]):
            for k in range(width):
                most[k] = max(most[k], data[i, k])
        for i in range(offsets[r], offsets[r + 1]):
            for k in range(width):
                out[i, k] = np.exp(data[i, k] - most[k])
                total[k] += out[i, k]
        for i in range(offsets[r], offsets[r + 1]):
            for k in range(width):
                out[i, k] /= total[k]


def _sort(out, offsets):
    for r in prange(len(offsets) - 1):
        row = out[offsets[r] : offsets[r + 1]]
        if len(row) > 16:
            row.sort()
            continue
        for i in range(1, len(row)):  # an insertion sort, as `sort` allocates for every call
            item, j = row[i], i
            while j and row[j - 1] > item:
                row[j] = row[j - 1]
                j -= 1
            row[j] = item


def calls(case: Case, threads: str) -> dict[str, Callable[[], Any]]:
    """The call for each operation. `threads` is `ONE_THREAD` or `ALL_THREADS`."""
    data, offsets, item = case.data, case.offsets, case.data.shape[1:]
    flat, width, is_wide = data.reshape(-1), data[0].size, data.ndim > 1
    other, others = case.other
    total_dtype = data.dtype if data.dtype.kind == "f" else np.int64

    def run(loop: Callable[..., Any], out: np.ndarray, *arguments: Any) -> np.ndarray:
        compiled(loop)[threads](out, *arguments)
        return out

    def moved(loop: Callable[..., Any], items: int, *arguments: Any) -> np.ndarray:
        return run(loop, np.empty(items * width, data.dtype), *arguments, width).reshape(-1, *item)

    def along_rows(loop: Callable[..., Any], x: np.ndarray, dtype: Any) -> Any:
        return run(loop, np.empty(x.shape, dtype), x, offsets), offsets

    def concat() -> Any:
        joined = moved(_concat, len(data) + len(other), flat, offsets, other.reshape(-1), others)
        return joined, offsets + others

    def to_padded() -> np.ndarray:
        out = np.zeros(case.rows * case.longest * width, data.dtype)
        run(_to_padded, out, flat, offsets, case.longest, width)
        return out.reshape(case.rows, case.longest, *item)

    def from_padded() -> Any:
        new = offsets_of(case.lengths)
        return moved(_from_padded, new[-1], case.padded.reshape(-1), new, case.longest), new

    def take() -> Any:
        new = offsets_of(case.lengths[case.shuffle])
        return moved(_take, new[-1], flat, offsets, case.shuffle, new), new

    def row_sums() -> np.ndarray:
        out = np.zeros((case.rows, *item), total_dtype)
        return run(_sum_wide if is_wide else _sum, out, data, offsets)

    return {
        "reverse": partial(along_rows, _reverse_wide if is_wide else _reverse, data, data.dtype),
        "concat": concat,
        "shift_left": lambda: (moved(_shift_left, len(data), flat, offsets), offsets),
        "last_valid": partial(moved, _last_valid, case.rows, flat, offsets),
        "to_padded": to_padded,
        "from_padded": from_padded,
        "take": take,
        "sum": row_sums,
        "cumsum": partial(along_rows, _cumsum_wide if is_wide else _cumsum, data, total_dtype),
        "softmax": partial(
            along_rows, _softmax_wide if is_wide else _softmax, case.floats, np.float32
        ),
        "sort": lambda: (run(_sort, data.copy(), offsets), offsets),
    }
