"""Kernels that find the first position in each row of a value, or of the minimum or maximum.

`total` is the number of scalars in `data`. A search may read past the end of its row, but not past
that. ``kernels/__init__.py`` describes the arguments that all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import BOOL, INT64, DType
from .columns import CHUNK, prefetch_in_order, prefetch_lookup
from .constants import LANES, identity_of, lanes_for
from .decorators import Compiled, inlined
from .folds import RUNS
from .runs import run_at
from .simd.arithmetic import bits, choose, either, equal, greater, less, lower, unequal
from .simd.memory import items_at, load, lowest_bit, prefetch, prefetch_beyond
from .simd.tiles import TILE_FOLDS, read_tile, steps, tile_lengths
from .simd.vectors import address, lanes, read, repeated, write

_BYTE = np.dtype(np.uint8)


@inlined
def _equal_or_nan(x: Any, wanted: Any) -> Any:
    return either(equal(x, wanted), unequal(x, x))


def _searcher(name: str, test: Any) -> Any:
    """Make a function that finds the first item for which ``test(item, wanted)`` is true."""

    def search(items: Any, start: int, stop: int, total: int, wanted: Any) -> int:
        """Return the first match's position relative to `start`, or ``stop - start`` if none."""
        step, at = lanes(wanted), start
        while at + step <= total:
            hits = bits(test(read(items, at, step, wanted), wanted))
            if (hits != 0) | (at + step >= stop):
                return min(at + lowest_bit(hits), stop) - start
            prefetch_beyond(address(items, at))
            at += step
        hits = bits(test(read(items, at, stop - at, wanted), wanted))
        return min(at + lowest_bit(hits), stop) - start

    return inlined(search)


_first_equal, _first_unequal = _searcher("_equal", equal), _searcher("_unequal", unequal)
_first_extreme = _searcher("_extreme", _equal_or_nan)


def search(dtype: DType, differs: bool, answer: str) -> Compiled:
    """Find in each row the first item that equals ``value[0]`` or, if `differs`, that does not.

    If `answer` is "at", the result is the item's position, or the row's length if there is no such
    item. If it is "some", the result is whether there is one. Otherwise it is whether there is
    none.
    """
    search, result = _first_unequal if differs else _first_equal, INT64 if answer == "at" else BOOL
    is_position, is_some = answer == "at", answer == "some"

    def find(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        total: int, value: int,
    ) -> None:  # fmt: skip
        items, wanted = items_at(data, dtype), items_at(value, dtype)[0]
        for row in range(first, last):
            # A search may skip most of its row, so the start of a later row is prefetched.
            prefetch(address(items, load(starts, min(row + 16, last - 1))))
            start, stop = run_at(starts, stops, longest, row)
            at = search(items, start, stop, total, wanted)
            items_at(out, result)[row] = at if is_position else (at < stop - start) == is_some

    return find


def search_tiles(dtype: DType, differs: bool, answer: str) -> Compiled:
    """Like `search`, for short rows, eight at a time."""
    test, result = unequal if differs else equal, INT64 if answer == "at" else _BYTE
    earliest, is_position, is_some = TILE_FOLDS["min"], answer == "at", answer == "some"

    def find(
        out: int, data: int, offsets: int, left: int, first: int, last: int, total: int, value: int
    ) -> None:
        items, wanted = items_at(data, dtype), items_at(value, dtype)[0]
        yes, no = repeated(np.int32(is_some), LANES), np.int32(not is_some)
        for row in range(first, last, LANES):
            sizes = tile_lengths(items, offsets, row, left)
            hits = test(read_tile(items, offsets, row, sizes, wanted), wanted)
            found = lower(earliest(choose(hits, steps(), LANES)), sizes)
            found = found if is_position else choose(less(found, sizes), yes, no)
            write(items_at(out, result), row, LANES, found)

    return find


def arg_extreme_scalars(op: str, dtype: DType) -> Compiled:
    """Find the position of the first minimum or maximum of each row. NaN counts as either."""
    fold_run, identity = RUNS[op], identity_of(op, dtype)

    def locate(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        total: int,
    ) -> None:  # fmt: skip
        items = items_at(data, dtype)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            best = fold_run(items, start, stop, identity)
            items_at(out, INT64)[row] = _first_extreme(items, start, stop, total, best)

    return locate


def arg_extreme_tiles(op: str, dtype: DType) -> Compiled:
    """Like `arg_extreme_scalars`, for short rows, eight at a time."""
    fold_rows, earliest, identity = TILE_FOLDS[op], TILE_FOLDS["min"], identity_of(op, dtype)

    def locate(
        out: int, data: int, offsets: int, left: int, first: int, last: int, total: int
    ) -> None:
        items = items_at(data, dtype)
        for row in range(first, last, LANES):
            tile = read_tile(items, offsets, row, tile_lengths(items, offsets, row, left), identity)
            places = choose(_equal_or_nan(tile, fold_rows(tile)), steps(), LANES)
            write(items_at(out, INT64), row, LANES, earliest(places))

    return locate


def arg_extreme_items(op: str, dtype: DType, block: int) -> Compiled:
    """Like `arg_extreme_scalars`, for each column of each row, `block` columns at a time.

    Item ``t`` is ``table[ids[t]]``, or ``table[t]`` if `ids` is 0.
    """
    identity, beats, int32 = identity_of(op, dtype), less if op == "min" else greater, np.int32
    size, places, n = dtype.itemsize, np.dtype(int32), lanes_for(block)

    def locate(
        out: int, table: int, starts: int, stops: int, longest: int, first: int, last: int,
        ids: int, width: int, scratch: int,
    ) -> None:  # fmt: skip
        items, end = items_at(table, dtype), load(stops, last - 1)
        keys, item = items_at(ids, INT64), width * size
        bests, founds = items_at(scratch, dtype), items_at(scratch + 16 * width, places)
        worst, zeros = repeated(identity, n), repeated(int32(0), n)
        for row in range(first, last):
            start, stop = run_at(starts, stops, longest, row)
            for low in range(start, max(stop, start + 1), CHUNK):
                coming = table + (low + CHUNK) * item
                for slot in range(0, width, block):
                    k, best, found = min(slot, width - block), worst, zeros
                    if low > start:
                        best = read(bests, slot, block, best)
                        found = read(founds, slot, block, found)
                    for t in range(low, min(low + CHUNK, stop)):
                        if ids:
                            prefetch_lookup(table + k * size, block * size, keys, t, end, item)
                        else:
                            coming = prefetch_in_order(coming, block * size)
                        x = read(items, (keys[t] if ids else t) * width + k, block, worst)
                        ahead = either(beats(x, best), unequal(x, x))
                        ahead = choose(equal(best, best), ahead, False)
                        best = choose(ahead, x, best)
                        found = choose(ahead, repeated(int32(t - start), n), found)
                    if low + CHUNK < stop:
                        write(bests, slot, block, best)
                        write(founds, slot, block, found)
                    else:
                        write(items_at(out, INT64), row * width + k, block, found)

    return locate
