"""The primitives on bags, in Numba. An item's columns are folded in SIMD registers."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, DType, is_float, name_of, widened
from .. import numpy as numpy_backend
from .. import threads
from ..host_memory import empty
from .compiling import Compiled, Kernel, inlined
from .raw import LINE, items_at, keep_rolled, load, prefetch, prefetch_ahead, store
from .schedule import long_rows, row_shares, write_shares
from .vectors import add, lanes, multiply_floats, read, read_bfloat16, read_float16, total, write

_RUN = 32  # items that are added in their own precision, before float64 takes over
_AHEAD = 8  # items
_WORDS = np.dtype(np.uint16)


def _reader(dtype: DType) -> tuple[Any, DType]:
    """How to read vectors of `dtype`, and as what. Numba has no half types."""
    halves = {"float16": read_float16, "bfloat16": read_bfloat16}
    return (halves[name_of(dtype)], _WORDS) if name_of(dtype) in halves else (read, dtype)


@inlined
def _fetch(table: int, ids: int, t: int, last: int, item: int) -> None:
    """Ask for an item that will soon be needed."""
    if not ids:
        prefetch_ahead(table + t * item, item)
        return
    at, done = table + load(ids, min(t + _AHEAD, last - 1)) * item, 0
    while done < min(item, 8 * LINE):
        prefetch(at + done)
        done += LINE
        keep_rolled(done)


def _or_none(array: np.ndarray | None) -> np.ndarray | int:
    return 0 if array is None else array


def _as_looked_up(table: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Something with the looked-up items' size, for sharing them between threads."""
    shape = offsets.item(-1), prod(table.shape[1:])
    return np.ndarray(shape, table.dtype, bytes(8), strides=(0, 0))


def bag_sum(
    table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None, weights: np.ndarray | None,
    dtype: DType,
) -> np.ndarray:  # fmt: skip
    width, working = prod(table.shape[1:]), widened(dtype)
    halves_to_doubles = working == FLOAT64 and _reader(table.dtype)[0] is not read
    if not is_float(dtype) or halves_to_doubles or not width * offsets.item(-1):
        return numpy_backend.bag_sum(table, offsets, ids, weights, dtype)
    scalars = width == 1 and _reader(table.dtype)[0] is read
    kernel = (_sum_scalars if scalars else _sum_items)(table.dtype, working, weights is not None)
    items = _as_looked_up(table, offsets)
    pieces = long_rows(items, offsets)

    def fold(starts: np.ndarray, stops: np.ndarray, parts: list[slice]) -> np.ndarray:
        out = empty((len(stops), *table.shape[1:]), working)
        given = (out, table, _or_none(ids), _or_none(weights), starts, stops, pieces.longest, width)
        threads.run_kernel(
            lambda part: kernel(*given, np.empty(width), part.start, part.stop), parts
        )
        return out

    out = fold(offsets, offsets[1:], row_shares(items, offsets))
    with np.errstate(all="ignore"):
        if len(pieces.rows):
            folded = fold(pieces.starts, pieces.stops, pieces.shares(items))
            out[pieces.rows] = np.add.reduceat(folded, pieces.firsts, dtype=FLOAT64)
        return out.astype(dtype, copy=False)


@Kernel
def _sum_scalars(source: DType, dtype: DType, weighted: bool) -> Compiled:
    def fold(
        out: int, table: int, ids: int, weights: int, starts: int, stops: int, longest: int,
        width: int, scratch: int, first: int, last: int,
    ) -> None:  # fmt: skip
        for row in range(first, last):
            start, stop, result = load(starts, row), load(stops, row), 0.0
            for t in range(start, stop if stop - start <= longest else start):
                x = np.float64(items_at(table, source)[load(ids, t) if ids else t])
                result += x * items_at(weights, dtype)[t] if weighted else x
            items_at(out, dtype)[row] = result

    return fold


@Kernel
def _sum_items(source: DType, dtype: DType, weighted: bool) -> Compiled:
    (get, stored), zero, one, size = _reader(source), dtype.type(0), dtype.type(1), source.itemsize

    def fold(
        out: int, table: int, ids: int, weights: int, starts: int, stops: int, longest: int,
        width: int, scratch: int, first: int, last: int,
    ) -> None:  # fmt: skip
        to, items, sums = items_at(out, dtype), items_at(table, stored), items_at(scratch, FLOAT64)
        n, end = lanes(zero), load(stops, last - 1)
        for row in range(first, last):
            low, stop = load(starts, row), load(stops, row)
            stop = stop if stop - low <= longest else low
            start, own = low, row * width
            while True:
                high, k = min(low + _RUN, stop), 0
                while k < width:
                    a = b = c = d = get(items, 0, 0, zero)
                    four = k + 4 * n <= width
                    for t in range(low, high):
                        if not k:
                            _fetch(table, ids, t, end, width * size)
                        at = (load(ids, t) if ids else t) * width + k
                        w = items_at(weights, dtype)[t] if weighted else one
                        if four:
                            a = add(a, multiply_floats(get(items, at, n, zero), w))
                            b = add(b, multiply_floats(get(items, at + n, n, zero), w))
                            c = add(c, multiply_floats(get(items, at + 2 * n, n, zero), w))
                            d = add(d, multiply_floats(get(items, at + 3 * n, n, zero), w))
                        else:
                            a = add(a, multiply_floats(get(items, at, width - k, zero), w))
                    if four:
                        write(to, own + k, n, a)
                        write(to, own + k + n, n, b)
                        write(to, own + k + 2 * n, n, c)
                        write(to, own + k + 3 * n, n, d)
                    else:
                        write(to, own + k, width - k, a)
                    k += 4 * n if four else n
                if stop - start > _RUN:
                    for j in range(width):
                        to[own + j] = sums[j] = (sums[j] if low > start else 0.0) + to[own + j]
                low = high
                if low == stop:
                    break

    return fold


def bag_spread(
    totals: np.ndarray, offsets: np.ndarray | None, ids: np.ndarray | None,
    weights: np.ndarray | None, count: int,
) -> np.ndarray:  # fmt: skip
    width, dtype = prod(totals.shape[1:]), widened(totals.dtype)
    if not width * count or not len(totals):
        return numpy_backend.bag_spread(totals, offsets, ids, weights, count)
    kernel = (_scale if ids is None else _add_at)(dtype)
    out, item = empty((count, *totals.shape[1:]), dtype), width * dtype.itemsize
    given = (out, totals.astype(dtype, copy=False), _or_none(offsets), _or_none(weights), width)
    if ids is None:
        assert offsets is not None
        write_shares(kernel, given, offsets.item, len(totals), item, out.nbytes)
    else:

        def add_part(part: slice) -> None:
            """Each thread owns some of the result, so the order of additions is the items'."""
            out[part] = 0
            kernel(*given, ids, len(ids), len(totals), part.start, part.stop)

        threads.run_kernel(add_part, threads.slices(count, (count + len(ids)) * item))
    with np.errstate(all="ignore"):
        return out.astype(totals.dtype, copy=False)


@Kernel
def _scale(dtype: DType) -> Compiled:
    size, one = dtype.itemsize, dtype.type(1)

    def scale(
        out: int, totals: int, offsets: int, weights: int, width: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item = width * size
        begin, end = begin // item, end // item
        for row in range(first, last):
            own = items_at(totals + row * item, dtype)
            for t in range(max(load(offsets, row), begin), min(load(offsets, row + 1), end)):
                to, w = (
                    items_at(out + t * item, dtype),
                    items_at(weights, dtype)[t] if weights else one,
                )
                prefetch_ahead(out + t * item, item)
                for k in range(width):
                    to[k] = w * own[k]

    return scale


@Kernel
def _add_at(dtype: DType) -> Compiled:
    size, one = dtype.itemsize, dtype.type(1)

    def add_at(
        out: int, totals: int, offsets: int, weights: int, width: int, ids: int, count: int,
        rows: int, low: int, high: int,
    ) -> None:  # fmt: skip
        item, t = width * size, 0
        for row in range(rows):
            own, stop = (
                items_at(totals + row * item, dtype),
                load(offsets, row + 1) if offsets else row + 1,
            )
            while t < stop:
                if width > 1 and low <= load(ids, min(t + _AHEAD, count - 1)) < high:
                    _fetch(out, ids, t, count, item)
                if low <= load(ids, t) < high:
                    to = items_at(out + load(ids, t) * item, dtype)
                    w = items_at(weights, dtype)[t] if weights else one
                    for k in range(width):
                        to[k] += w * own[k]
                t += 1

    return add_at


def bag_dot(
    totals: np.ndarray, table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None
) -> np.ndarray:
    width, count = prod(table.shape[1:]), offsets.item(-1)
    if not width * count:
        return numpy_backend.bag_dot(totals, table, offsets, ids)
    out, item = empty((count,), widened(table.dtype)), width * table.itemsize
    given = (out, totals, table, offsets, _or_none(ids), width)
    write_shares(_dot(table.dtype), given, offsets.item, len(totals), item, count * item)
    return out


@Kernel
def _dot(source: DType) -> Compiled:
    dtype, size = widened(source), source.itemsize
    (get, stored), zero = _reader(source), dtype.type(0)

    def dot(
        out: int, totals: int, table: int, offsets: int, ids: int, width: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, n = width * size, lanes(zero)
        begin, end = begin // item, end // item
        for row in range(first, last):
            own = items_at(totals + row * item, stored)
            for t in range(max(load(offsets, row), begin), min(load(offsets, row + 1), end)):
                _fetch(table, ids, t, end, item)
                other, k = items_at(table + (load(ids, t) if ids else t) * item, stored), 0
                sums = get(own, 0, 0, zero)
                while k + n <= width:
                    sums = add(sums, multiply_floats(get(own, k, n, zero), get(other, k, n, zero)))
                    k += n
                if k < width:
                    x, y = get(own, k, width - k, zero), get(other, k, width - k, zero)
                    sums = add(sums, multiply_floats(x, y))
                items_at(out, dtype)[t] = total(sums)

    return dot


def bag_argmax(table: np.ndarray, offsets: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if table.dtype != widened(table.dtype):
        return numpy_backend.bag_argmax(table, offsets, ids)
    return locate_items("argmax", table, offsets, ids)


def locate_items(
    op: str, table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None
) -> np.ndarray:
    width, out = prod(table.shape[1:]), empty((len(offsets) - 1, *table.shape[1:]), INT64)
    if not width * offsets.item(-1):
        out[...] = 0
        return out
    locate, given = (
        _locate(op == "argmax", table.dtype),
        (out, table, offsets, _or_none(ids), width),
    )
    threads.run_kernel(
        lambda part: locate(*given, np.empty(width, table.dtype), part.start, part.stop),
        row_shares(_as_looked_up(table, offsets), offsets),
    )
    return out


@Kernel
def _locate(greatest: bool, dtype: DType) -> Compiled:
    size = dtype.itemsize

    def locate(
        out: int,
        table: int,
        offsets: int,
        ids: int,
        width: int,
        scratch: int,
        first: int,
        last: int,
    ) -> None:
        best, item, end = items_at(scratch, dtype), width * size, load(offsets, last)
        for row in range(first, last):
            start, found = load(offsets, row), out + 8 * row * width
            for k in range(width):
                store(found, k, 0)
            for t in range(start, load(offsets, row + 1)):
                _fetch(table, ids, t, end, item)
                items = items_at(table + (load(ids, t) if ids else t) * item, dtype)
                for k in range(width):
                    x, y = items[k], best[k]
                    ahead = (t == start) | ((y == y) & ((x > y if greatest else x < y) | (x != x)))
                    best[k] = x if ahead else y
                    store(found, k, t - start if ahead else load(found, k))

    return locate


def softmax_gradient(g: np.ndarray, shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    if not g.size:
        return empty(g.shape, g.dtype)
    out, width = empty(g.shape, g.dtype), g.size // len(g)
    centre, given = (_centre if width == 1 else _centre_items)(g.dtype), (out, g, shares, offsets)
    threads.run_kernel(
        lambda part: centre(*given, width, np.empty(width), part.start, part.stop),
        row_shares(g, offsets),
    )
    return out


@Kernel
def _centre(dtype: DType) -> Compiled:
    zero, narrow = dtype.type(0), dtype.type

    def centre(
        out: int, g: int, shares: int, offsets: int, width: int, scratch: int, first: int, last: int
    ) -> None:
        to, x, w, n = items_at(out, dtype), items_at(g, dtype), items_at(shares, dtype), lanes(0.0)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            sums = read(x, start, 0, 0.0)
            for at in range(start, stop, n):
                sums = add(
                    sums, multiply_floats(read(x, at, stop - at, 0.0), read(w, at, stop - at, 0.0))
                )
            less = narrow(-total(sums))
            for at in range(start, stop, lanes(zero)):
                centred = add(read(x, at, stop - at, zero), less)
                write(to, at, stop - at, multiply_floats(centred, read(w, at, stop - at, zero)))

    return centre


@Kernel
def _centre_items(dtype: DType) -> Compiled:
    size, narrow = dtype.itemsize, dtype.type

    def centre(
        out: int, g: int, shares: int, offsets: int, width: int, scratch: int, first: int, last: int
    ) -> None:
        totals, item = items_at(scratch, FLOAT64), width * size
        for row in range(first, last):
            start, stop = load(offsets, row) * item, load(offsets, row + 1) * item
            for k in range(width):
                totals[k] = 0
            for at in range(start, stop, item):
                for k in range(width):
                    totals[k] += items_at(g + at, dtype)[k] * items_at(shares + at, dtype)[k]
            for at in range(start, stop, item):
                for k in range(width):
                    centred = items_at(g + at, dtype)[k] - narrow(totals[k])
                    items_at(out + at, dtype)[k] = items_at(shares + at, dtype)[k] * centred

    return centre
