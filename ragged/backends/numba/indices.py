"""Finding indices, and reading the items at them."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import INT64, DType, widened
from ...basics.layouts import item_bytes
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty, empty_items
from .compiling import Compiled, Kernel
from .raw import items_at, lane_of, load, store
from .runs import copy_item
from .schedule import CACHED_BYTES, write_shares

_SEARCH_COST = 64  # a search takes about as long as this many bytes
_BYTE = np.dtype(np.uint8)


def gather(data: np.ndarray, indices: np.ndarray, distinct: bool) -> np.ndarray:
    out, item = empty_items(len(indices), data), item_bytes(data)
    if out.nbytes:
        copy = _gather(lane_of(item))
        parts = threads.slices(len(indices), out.nbytes + indices.nbytes)
        threads.run_kernel(lambda p: copy(out, data, indices, item, p.start, p.stop), parts)
    return out


@Kernel
def _gather(lane: int) -> Compiled:
    def copy(out: int, data: int, indices: int, item: int, first: int, last: int) -> None:
        item = lane or item
        for i in range(first, last):
            copy_item(out + i * item, data + load(indices, i) * item, item, lane)

    return copy


def scatter(values: np.ndarray, indices: np.ndarray, count: int) -> np.ndarray:
    out, item = empty_items(count, values), item_bytes(values)
    if out.nbytes:
        copy, raw = _scatter(lane_of(item)), out.reshape(-1).view(np.uint8)
        threads.run_kernel(lambda p: raw[p].fill(0), threads.slices(out.nbytes, out.nbytes))
        parts = threads.slices(len(indices), values.nbytes + indices.nbytes)
        threads.run_kernel(
            lambda p: copy(out, values, indices, item, count, p.start, p.stop), parts
        )
    return out


@Kernel
def _scatter(lane: int) -> Compiled:
    def copy(
        out: int, values: int, indices: int, item: int, count: int, first: int, last: int
    ) -> None:
        item = lane or item
        for i in range(first, last):
            if 0 <= load(indices, i) < count:
                copy_item(out + load(indices, i) * item, values + i * item, item, lane)

    return copy


def nonzero(flags: np.ndarray, count: int | None) -> np.ndarray:
    find, parts = _nonzero(), threads.slices(len(flags), 8 * len(flags))
    bounds = np.cumsum([0, *(np.count_nonzero(flags[part]) for part in parts)]).tolist()
    out = empty((bounds[-1],), INT64)
    threads.run_kernel(
        lambda i: find(out, bounds[i], bounds[i + 1], flags, parts[i].start, parts[i].stop),
        range(len(parts)),
    )
    return out


@Kernel
def _nonzero() -> Compiled:
    """Writes every index and steps past only the true ones, so that no branch depends on a flag."""

    def find(out: int, found: int, most: int, flags: int, i: int, last: int) -> None:
        while (found < most) & (i < last):
            store(out, found, i)
            found += items_at(flags, _BYTE)[i] != 0
            i += 1

    return find


def searchsorted(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    out = empty(keys.shape, INT64)

    def search(part: slice) -> None:
        out[part] = values.searchsorted(keys[part])

    threads.run_kernel(search, threads.slices(len(keys), _SEARCH_COST * len(keys)))
    return out


def search_rows(
    data: np.ndarray, offsets: np.ndarray, keys: np.ndarray, rows: np.ndarray, right: bool
) -> np.ndarray:
    out, search = empty(keys.shape, INT64), _search_rows(widened(data.dtype), right)
    data, keys = (x.astype(widened(x.dtype), copy=False) for x in (data, keys))
    write_shares(
        search,
        (out, data, offsets, keys, rows),
        rows.item,
        len(rows) - 1,
        _SEARCH_COST,
        _SEARCH_COST * len(keys),
    )
    return out


@Kernel
def _search_rows(dtype: DType, right: bool) -> Compiled:
    def search(
        out: int, data: int, offsets: int, keys: int, rows: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        for row in range(first, last):
            items = items_at(data + load(offsets, row) * size, dtype)
            length = load(offsets, row + 1) - load(offsets, row)
            for i in range(
                max(load(rows, row), begin // _SEARCH_COST),
                min(load(rows, row + 1), end // _SEARCH_COST),
            ):
                key, low, left = items_at(keys, dtype)[i], 0, length
                while left:  # with no branch on a value
                    half = left >> 1
                    x, nan = items[low + half], key != key
                    before = (x <= key) | nan if right else (x < key) | (nan & (x == x))
                    low, left = low + before * (left - half), half
                store(out, i, low)

    size = dtype.itemsize
    return search


def extremes(values: np.ndarray) -> tuple[int, int]:
    """A cacheful at a time, so that memory is read once."""
    found: list[tuple[int, int]] = []
    step = CACHED_BYTES // 4
    threads.run(
        lambda i: found.append(numpy_backend.extremes(values[i : i + step])),
        range(0, len(values), step),
    )
    return min(least for least, _ in found), max(greatest for _, greatest in found)


def bincount(keys: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    if weights is not None:
        return numpy_backend.bincount(keys, weights, size)
    count, out = _count(), numpy_backend.full((size,), np.zeros((), INT64))
    count(out, keys, len(keys))
    return out


@Kernel
def _count() -> Compiled:
    def count(out: int, keys: int, total: int) -> None:
        for i in range(total):
            store(out, load(keys, i), load(out, load(keys, i)) + 1)

    return count
