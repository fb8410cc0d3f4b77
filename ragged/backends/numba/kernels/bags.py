"""Kernels for weighted sums over bags, for their gradients, and for the gradient of softmax.

A *bag* is a row of `ids`, which index the items of a `table`, as in an embedding lookup. If `ids`
is 0, position ``t`` refers to ``table[t]``. `weights` holds one factor for each position, or is 0.
`totals` holds one item for each row, such as the gradient of that row's sum.
``kernels/__init__.py`` describes the arguments that all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT32, FLOAT64, INT64, DType, widened
from .columns import AHEAD, CHUNK, prefetch_in_order, prefetch_lookup
from .constants import LANES, SPREAD_BATCH, SPREAD_CHUNK, identity_of, lanes_for
from .decorators import Compiled
from .runs import run_at
from .simd.arithmetic import add, divide, multiply, total
from .simd.half_floats import reader
from .simd.memory import (
    items_at,
    load,
    prefetch,
    prefetch_ahead,
    prefetch_beyond,
    prevent_unrolling,
)
from .simd.vectors import address, converted, lanes, read, repeated, write

_BYTE, _INT32 = np.dtype(np.uint8), np.dtype(np.int32)
_DOT_CHUNK = 512  # columns that are summed in float32, before they move into a float64 total


def _zero(dtype: DType) -> Any:
    """Return zero, in the type that long sums of `dtype` are accumulated in."""
    return identity_of("sum", dtype)


def sum_scalars(source: DType, dtype: DType, weighted: bool) -> Compiled:
    """Sum each row of scalars, with optional weights. `ids` and `averaged` are ignored."""
    zero, n = _zero(dtype), LANES

    def fold(
        out: int, table: int, starts: int, stops: int, longest: int, first: int, last: int,
        ids: int, weights: int, width: int, averaged: int, scratch: int,
    ) -> None:  # fmt: skip
        items, factors = items_at(table, source), items_at(weights, dtype)
        for row in range(first, last):
            at, stop = run_at(starts, stops, longest, row)
            sums = repeated(zero, n)
            while stop - at > n:
                prefetch_beyond(address(items, at))
                x = read(items, at, n, zero)
                if weighted:
                    prefetch_beyond(address(factors, at))
                    x = multiply(x, read(factors, at, n, zero))
                sums, at = add(sums, x), at + n
            x = read(items, at, stop - at, zero)
            sums = add(sums, multiply(x, read(factors, at, stop - at, zero)) if weighted else x)
            items_at(out, dtype)[row] = total(sums)

    return fold


def sum_columns(
    source: DType, dtype: DType, weighted: bool, block: int, index: Any, scattered: bool
) -> Compiled:
    """Sum each bag's items, keeping the sums of `block` columns at a time in SIMD registers.

    Floats are added in `dtype` within a chunk of `CHUNK` items, and the chunks are added in
    float64. `index` is the dtype of the ids, or None if there are none. `scattered` prefetches the
    lookups, for a table that does not fit in the cache. `averaged` divides each sum by its row's
    length.
    """
    (get, stored), wide, size = reader(source), _zero(dtype), source.itemsize
    kept, n, zero = wide.dtype, lanes_for(block), np.array(-0.0).astype(dtype)[()]
    in_order, index, narrow = index is None, index or INT64, n * dtype.itemsize <= 128
    of_floats, dtype_size = dtype.kind == "f", dtype.itemsize

    def fold(
        out: int, table: int, starts: int, stops: int, longest: int, first: int, last: int,
        ids: int, weights: int, width: int, averaged: int, scratch: int,
    ) -> None:  # fmt: skip
        to, items, keys = items_at(out, dtype), items_at(table, stored), items_at(ids, index)
        totals, so_far = items_at(scratch, kept), items_at(scratch + 16 * width, dtype)
        end, zeros, item = load(stops, last - 1), repeated(zero, n), width * size
        # Without ids, all of an item's blocks are read together, as memory order is quickest.
        step = 1 if in_order and width > block else CHUNK
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for low in range(start, max(stop, start + 1), step):
                high = min(low + step, stop)
                for slot in range(0, width, block):
                    k, sums, others = min(slot, width - block), zeros, zeros
                    if (low - start) % CHUNK:
                        sums = read(so_far, slot, block, zeros)
                    for t in range(low, high):
                        if in_order:
                            prefetch_in_order(address(items, t * width + k), block * size)
                        if scattered:
                            prefetch_lookup(table + k * size, block * size, keys, t, end, item)
                        x = get(items, (t if in_order else keys[t]) * width + k, block, zeros)
                        if weighted:
                            x = multiply(x, items_at(weights, dtype)[t])
                        if narrow:  # alternating between two sums lets additions overlap
                            sums, others = others, add(sums, x)
                        else:
                            sums = add(sums, x)
                        prevent_unrolling(t)
                    sums = add(sums, others) if narrow else sums
                    if high < stop and (high - start) % CHUNK:
                        write(so_far, slot, block, sums)
                        continue
                    if stop - start > CHUNK:
                        whole = repeated(wide, n)
                        if high - start > CHUNK:
                            whole = read(totals, slot, block, whole)
                        whole = add(whole, converted(sums, wide))
                        write(totals, slot, block, whole)
                        sums = converted(whole, zero)
                    if high == stop:
                        sums = add(sums, 0)  # this turns an empty row's -0.0 into 0.0
                        if of_floats:
                            sums = divide(sums, stop - start) if averaged else sums
                        prefetch_in_order(address(to, row * width + k), block * dtype_size)
                        write(to, row * width + k, block, sums)

    return fold


def scale(dtype: DType) -> Compiled:
    """Set ``out[t] = weights[t] * totals[row]`` for each position ``t`` of each row."""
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
                to = items_at(out + t * item, dtype)
                w = items_at(weights, dtype)[t] if weights else one
                prefetch_ahead(out + t * item, item)
                for k in range(width):
                    to[k] = w * own[k]

    return scale


def add_at(dtype: DType) -> Compiled:
    """Add ``weights[t] * totals[row]`` to ``out[ids[t]]`` for each position ``t`` of each row.

    Every thread reads all `count` ids, and handles those in ``range(low, high)``. If `offsets` is
    0, each row has one position. A thread reads `SPREAD_BATCH` ids at a time, and first copies its
    own, with their rows and weights, to the three `lists` of that length.

    A float32 entry moves into a float64 total after every `SPREAD_CHUNK` additions. Only such
    frequent ids get a total, so a large table needs no float64 copy. `scratch` holds up to `most`
    totals and the id of each, and then, for each id, its total's slot and a count of its additions.
    """
    # `drifts` means that long sums lose precision, and so need the float64 totals.
    size, zero, one, drifts = dtype.itemsize, dtype.type(0), dtype.type(1), dtype == FLOAT32

    def add_at(
        out: int, totals: int, offsets: int, weights: int, width: int, ids: int, count: int,
        low: int, high: int, most: int, scratch: int, lists: int,
    ) -> None:  # fmt: skip
        item, t, row, used, n = width * size, 0, 0, 0, lanes(zero)
        owners, rest = items_at(scratch + 8 * most * width, INT64), scratch + 8 * most * (width + 1)
        slots, counts = items_at(rest - 4 * low, _INT32), rest + 4 * (high - low) - low
        keys, rows = items_at(lists, INT64), items_at(lists + 8 * SPREAD_BATCH, INT64)
        factors, left = items_at(lists + 16 * SPREAD_BATCH, dtype), width % n
        # Once an id has a slot, its count of additions never falls below SPREAD_CHUNK.
        additions = items_at(counts, _BYTE)
        for key in range(low, high if drifts else low):
            additions[key] = 0
        while t < count:
            # A branch on whether an id is this thread's would often be mispredicted.
            found, stop = 0, min(t + SPREAD_BATCH, count)
            while t < stop:
                while offsets and load(offsets, row + 1) <= t:
                    row += 1
                key = load(ids, t)
                keys[found], rows[found] = key, row if offsets else t
                factors[found] = items_at(weights, dtype)[t] if weights else one
                found, t = found + int((low <= key) & (key < high)), t + 1
            for i in range(found):
                key, w = keys[i], factors[i]
                to, own = (
                    items_at(out + key * item, dtype),
                    items_at(totals + rows[i] * item, dtype),
                )
                if width == 1:
                    to[0] += w * own[0]
                else:
                    prefetch_lookup(out, item, keys, i, found, item)
                    if drifts:
                        prefetch(counts + keys[min(i + AHEAD, found - 1)])
                    for at in range(0, width - left, n):
                        x = multiply(read(own, at, n, zero), w)
                        write(to, at, n, add(read(to, at, n, zero), x))
                    if left:
                        x = multiply(read(own, width - left, left, zero), w)
                        write(to, width - left, left, add(read(to, width - left, left, zero), x))
                if drifts:
                    additions[key] = added = additions[key] + 1
                    if not added % SPREAD_CHUNK:
                        is_new, additions[key] = added == SPREAD_CHUNK, SPREAD_CHUNK
                        if is_new:
                            slots[key], owners[used], used = used, key, used + 1
                        whole = items_at(scratch + 8 * width * slots[key], FLOAT64)
                        for k in range(width):
                            whole[k], to[k] = (0.0 if is_new else whole[k]) + to[k], 0
        for slot in range(used):
            to = items_at(out + owners[slot] * item, dtype)
            for k in range(width):
                to[k] += items_at(scratch, FLOAT64)[slot * width + k]

    return add_at


def dot(source: DType) -> Compiled:
    """Set ``out[t]`` to the dot product of ``totals[row]`` and ``table[ids[t]]``.

    `begin` and `end` are positions multiplied by the size of a table item in bytes.
    """
    dtype, size = widened(source), source.itemsize
    (get, stored), zero = reader(source), dtype.type(0)

    def dot(
        out: int, totals: int, table: int, offsets: int, ids: int, width: int,
        first: int, last: int, begin: int, end: int,
    ) -> None:  # fmt: skip
        item, n = width * size, lanes(zero)
        begin, end = begin // item, end // item
        for row in range(first, last):
            own = items_at(totals + row * item, stored)
            for t in range(max(load(offsets, row), begin), min(load(offsets, row + 1), end)):
                if ids:
                    prefetch_lookup(table, item, items_at(ids, INT64), t, end, item)
                else:
                    prefetch_ahead(table + t * item, item)
                other, k = items_at(table + (load(ids, t) if ids else t) * item, stored), 0
                sums, whole = get(own, 0, 0, zero), 0.0
                while width - k > _DOT_CHUNK:
                    for at in range(k, k + _DOT_CHUNK, n):
                        sums = add(sums, multiply(get(own, at, n, zero), get(other, at, n, zero)))
                    sums, whole, k = get(own, 0, 0, zero), whole + total(sums), k + _DOT_CHUNK
                while k + n <= width:
                    sums = add(sums, multiply(get(own, k, n, zero), get(other, k, n, zero)))
                    k += n
                if k < width:
                    x, y = get(own, k, width - k, zero), get(other, k, width - k, zero)
                    sums = add(sums, multiply(x, y))
                items_at(out, dtype)[t] = whole + total(sums)

    return dot


def softmax_gradient_scalars(dtype: DType) -> Compiled:
    """Compute ``shares * (g - sum(g * shares))`` for each row of scalars.

    `shares` is the result of the softmax, and `g` is the gradient with respect to that result.
    """
    zero, narrow = dtype.type(0), dtype.type

    def centre(
        out: int, g: int, shares: int, offsets: int, width: int, scratch: int, first: int, last: int
    ) -> None:
        to, x, w, n = items_at(out, dtype), items_at(g, dtype), items_at(shares, dtype), lanes(0.0)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            sums = read(x, start, 0, 0.0)
            for at in range(start, stop, n):
                sums = add(sums, multiply(read(x, at, stop - at, 0.0), read(w, at, stop - at, 0.0)))
            less = narrow(-total(sums))
            for at in range(start, stop, lanes(zero)):
                centred = add(read(x, at, stop - at, zero), less)
                write(to, at, stop - at, multiply(centred, read(w, at, stop - at, zero)))

    return centre


def softmax_gradient_items(dtype: DType) -> Compiled:
    """Like `softmax_gradient_scalars`, for each column of each row."""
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
