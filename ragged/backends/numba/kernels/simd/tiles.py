"""Tiles, which let a kernel process eight short rows at once.

A *tile* is a SIMD vector of 64 lanes: the first item of each of eight rows, then the second item of
each, and so on. Reducing a tile leaves one lane for each row, so one division or logarithm serves
eight rows, and no branch depends on a row's length. Only rows of up to eight items fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .....basics.dtypes import INT64
from ..constants import LANES
from ..decorators import inlined
from .arithmetic import FOLDS, across_lanes, bits, greater, less, lower, subtract
from .memory import items_at, load, lowest_bit, prefetch, store
from .vectors import (
    INT32,
    Vector,
    address,
    converted,
    emit_converted,
    emit_first_lanes,
    emit_masked,
    emit_pointer,
    emit_shuffle,
    emit_widened,
    primitive,
    read,
)

TILE = LANES * LANES
_STEPS = ir.VectorType(INT32, TILE)([lane // LANES for lane in range(TILE)])
# These three rounds of shuffles transpose eight vectors. Each shuffle is one CPU instruction.
_ROUNDS = (
    (4, (0, 1, 2, 3, 8, 9, 10, 11), 4),
    (2, (0, 8, 1, 9, 4, 12, 5, 13), 2),
    (1, (0, 8, 1, 9, 4, 12, 5, 13), 2),
)

TILE_FOLDS = {op: across_lanes(emit, LANES) for op, emit in FOLDS.items()}
"""Each function reduces every row of a tile, and returns a vector with one lane for each row."""


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose eight vectors of eight lanes."""
    for apart, order, onwards in _ROUNDS:
        for low in (i for i in range(LANES) if not i & apart):
            x, y = vectors[low], vectors[low + apart]
            vectors[low] = emit_shuffle(builder, x, order, y)
            vectors[low + apart] = emit_shuffle(builder, x, [i + onwards for i in order], y)
    return vectors


def _bounds(builder: Any, offsets: Any, row: Any) -> list[Any]:
    """Load the nine offsets that bound the eight rows starting at `row`."""
    first = builder.gep(builder.inttoptr(offsets, cgutils.intp_t.as_pointer()), [row])
    return [builder.load(builder.gep(first, [row.type(i)])) for i in range(LANES + 1)]


@primitive
def steps(_: Any) -> Any:
    """Return a tile in which each lane holds its position in its row."""
    return Vector(types.int32, TILE)(), lambda *_: _STEPS


@primitive
def first_items(_: Any, tile: Any) -> Any:
    """Return a vector that holds the first item of each of the tile's rows."""
    kind = Vector(tile.dtype, LANES)
    return kind(tile), lambda _, builder, __, x: emit_shuffle(builder, x[0], range(LANES))


@inlined
def inside(sizes: Any) -> Any:
    """Return a mask of the tile's lanes that hold items, for rows whose lengths are `sizes`."""
    return less(steps(), sizes)


@primitive
def read_tile(_: Any, items: Any, offsets: Any, row: Any, sizes: Any, filler: Any) -> Any:
    """Load the eight rows starting at `row`, whose lengths are `sizes`, padded with `filler`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, offsets, row, sizes, rest = arguments
        starts = _bounds(builder, offsets, row)[:-1]
        parts = [builder.load(emit_pointer(builder, source, at, LANES), align=1) for at in starts]
        if items.dtype.bitwidth < 32:
            parts = [emit_converted(builder, x, items.dtype, INT32) for x in parts]
        parts = _transposed(builder, parts)
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [
                emit_shuffle(builder, parts[i], both, parts[i + 1]) for i in range(0, len(parts), 2)
            ]
        tile = emit_converted(builder, parts[0], items.dtype, rest.type)
        inside = builder.icmp_signed("<", _STEPS, emit_widened(builder, sizes, TILE))
        return builder.select(inside, tile, emit_widened(builder, rest, TILE))

    return Vector(items.dtype, TILE)(items, types.int64, types.int64, sizes, items.dtype), generate


@primitive
def write_tile(_: Any, items: Any, offsets: Any, row: Any, end: Any, tile: Any) -> Any:
    """Store `tile` as the eight rows starting at `row`.

    Each row is written as eight items, and later rows overwrite the excess. Nothing is written at
    or beyond the index `end`.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, offsets, row, end, values = arguments
        *starts, stop = _bounds(builder, offsets, row)
        parts = [emit_shuffle(builder, values, range(i, i + LANES)) for i in range(0, TILE, LANES)]
        rows = list(zip(starts, _transposed(builder, parts), strict=True))
        roomy = builder.icmp_signed("<=", builder.add(stop, stop.type(LANES)), end)
        with builder.if_else(roomy, likely=True) as (usually, at_the_end):
            with usually:  # some CPUs store masked vectors slowly
                for at, part in rows:
                    builder.store(part, emit_pointer(builder, to, at, LANES), align=1)
            with at_the_end:
                for at, part in rows:
                    room = emit_first_lanes(builder, builder.sub(end, at), Vector(tile.dtype))
                    emit_masked(builder, to, at, room, part)

    return types.void(items, types.int64, types.int64, types.int64, tile), generate


@inlined
def tile_lengths(items: Any, offsets: int, row: int, left: int) -> Any:
    """Return the lengths of the eight rows starting at `row`, as int32 and limited to eight.

    Rows that are longer are appended to the int64 list `left`, whose element 0 holds its length.
    The launcher gives those rows to another kernel.
    """
    bounds = items_at(offsets, INT64)
    prefetch(address(items, load(offsets, row)) + 2048)
    prefetch(address(items, load(offsets, row)) + 2048 + 64)
    prefetch(offsets + 8 * row + 2048)
    lengths = subtract(read(bounds, row + 1, LANES, 0), read(bounds, row, LANES, 0))
    too_long = bits(greater(lengths, LANES))
    while too_long:
        store(left, 0, load(left, 0) + 1)
        store(left, load(left, 0), row + lowest_bit(too_long))
        too_long &= too_long - 1  # clears the lowest set bit
    return converted(lower(lengths, LANES), np.int32(0))
