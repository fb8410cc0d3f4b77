"""The primitives of ``primitives/bags.py`` in NumPy: weighted sums of looked-up table entries.

They work on one block of items at a time, so that temporary arrays stay small.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from math import prod

import numpy as np

from ...basics.dtypes import FLOAT32, FLOAT64, INT64, DType, widened
from ..host_memory import empty
from .length_groups import by_length
from .runs import BLOCK_BYTES, item_blocks

_LOOP_FROM = 2048  # from this many elements per row, one call per row is quicker than reduceat
# einsum adds in sequence, which loses float32 precision. Its partial sums therefore move into
# float64 totals after this many items or columns.
_CHUNK_ITEMS, _CHUNK_COLUMNS = 64, 512


def _flat(items: np.ndarray) -> np.ndarray:
    return items.reshape(len(items), prod(items.shape[1:]))


def _blocks(offsets: np.ndarray, width: int) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """Yield, for each block: its slice of items, the rows it overlaps, and its items per row."""
    size, total = max(1, BLOCK_BYTES // (8 * width)), offsets.item(-1)
    if 0 < total <= size:
        return iter([(slice(0, total), slice(None), offsets[1:] - offsets[:-1])])
    return ((slice(low, high), *rows) for low, high, *rows in item_blocks(offsets, size))  # type: ignore[misc]


def _looked_up(table: np.ndarray, ids: np.ndarray | None, items: slice, dtype: DType) -> np.ndarray:
    found = table[items] if ids is None else table.take(ids[items], 0, mode="clip")
    return found.astype(dtype, copy=False)


def _weighted_sum(scales: np.ndarray, items: np.ndarray) -> np.ndarray:
    if len(items) <= _CHUNK_ITEMS or items.dtype != FLOAT32:
        return np.einsum("i,ij", scales, items)
    whole = len(items) - len(items) % _CHUNK_ITEMS
    chunks = items[:whole].reshape(-1, _CHUNK_ITEMS, items.shape[1])
    sums = np.einsum("ci,cij->cj", scales[:whole].reshape(-1, _CHUNK_ITEMS), chunks)
    return np.add.reduce(sums, 0, FLOAT64) + np.einsum("i,ij", scales[whole:], items[whole:])


@np.errstate(all="ignore")
def bag_sum(
    table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None, weights: np.ndarray | None,
    dtype: DType,
) -> np.ndarray:  # fmt: skip
    flat, working = _flat(table), widened(dtype)
    width = flat.shape[1]
    totals = np.zeros((len(offsets) - 1, width), FLOAT64 if working.kind == "f" else working)
    for items, rows, counts in _blocks(offsets, width) if width else ():
        part, own = _looked_up(flat, ids, items, working), totals[rows]
        scales, stops = None if weights is None else weights[items], counts.cumsum()
        if width > 1 and part.size >= _LOOP_FROM * len(counts):
            scales = np.ones(len(part), working) if scales is None else scales
            for row, (low, high) in enumerate(pairwise([0, *stops.tolist()])):
                own[row] += _weighted_sum(scales[low:high], part[low:high])
        else:
            part, filled = part if scales is None else part * scales[:, None], counts > 0
            own[filled] += np.add.reduceat(part, (stops - counts)[filled], dtype=working)
    return totals.astype(dtype, copy=False).reshape(len(totals), *table.shape[1:])


@np.errstate(all="ignore")
def bag_spread(
    totals: np.ndarray, offsets: np.ndarray | None, ids: np.ndarray | None,
    weights: np.ndarray | None, count: int,
) -> np.ndarray:  # fmt: skip
    # One id may repeat often enough that its sum needs float64.
    repeats = ids is not None and len(ids) > _CHUNK_ITEMS
    if ids is not None and repeats and count > 2 * len(ids) and totals.dtype != FLOAT64:
        return _spread_into_few(totals, offsets, ids, weights, count)
    flat = _flat(totals).astype(FLOAT64 if repeats else widened(totals.dtype), copy=False)
    width = flat.shape[1]
    out = empty((count, width), flat.dtype)
    if ids is not None:
        out[...] = 0
    offsets = np.arange(len(flat) + 1) if offsets is None else offsets
    for items, rows, counts in _blocks(offsets, width) if width else ():
        part = flat[rows].repeat(counts, 0)
        if weights is not None:
            part = np.multiply(part, weights[items, None], out=part)
        if ids is None:
            out[items] = part
            continue
        inside = (ids[items] >= 0) & (ids[items] < count)
        places, part = (ids[items], part) if inside.all() else (ids[items][inside], part[inside])
        # `np.add.at` is quick only on one-dimensional arrays.
        np.add.at(
            out.reshape(-1), (places[:, None] * width + np.arange(width)).ravel(), part.ravel()
        )
    return out.astype(totals.dtype, copy=False).reshape(count, *totals.shape[1:])


def _spread_into_few(
    totals: np.ndarray, offsets: np.ndarray | None, ids: np.ndarray, weights: np.ndarray | None,
    count: int,
) -> np.ndarray:  # fmt: skip
    """Do `bag_spread` for a large table, keeping float64 sums only for the entries in `ids`."""
    places = ids.clip(-1, count)  # ids that are out of range go to a spare last entry
    slot_of = np.empty(count + 1, INT64)
    slot_of[places] = np.arange(len(ids))  # equal ids end up sharing one slot
    slots = slot_of[places]
    out = empty((count + 1, *totals.shape[1:]), totals.dtype)
    out[...] = 0
    out[places] = bag_spread(totals, offsets, slots, weights, len(ids)).take(slots, 0)
    return out[:count]


@np.errstate(all="ignore")
def bag_dot(
    totals: np.ndarray, table: np.ndarray, offsets: np.ndarray, ids: np.ndarray | None
) -> np.ndarray:
    flat, working = _flat(table), widened(table.dtype)
    out, each = np.zeros(offsets.item(-1), working), _flat(totals).astype(working, copy=False)
    for items, rows, counts in _blocks(offsets, flat.shape[1]) if flat.shape[1] else ():
        part = _looked_up(flat, ids, items, working)
        own = each[rows].repeat(counts, 0)
        if flat.shape[1] <= _CHUNK_COLUMNS:
            np.einsum("ij,ij->i", part, own, out=out[items])
            continue
        sums = np.zeros(len(part))
        for low in range(0, flat.shape[1], _CHUNK_COLUMNS):
            columns = np.s_[:, low : low + _CHUNK_COLUMNS]
            sums += np.einsum("ij,ij->i", part[columns], own[columns])
        out[items] = sums
    return out


def bag_argmax(table: np.ndarray, offsets: np.ndarray, ids: np.ndarray) -> np.ndarray:
    out = np.zeros((len(offsets) - 1, *table.shape[1:]), INT64)
    as_looked_up = np.broadcast_to(np.zeros((), table.dtype), (len(ids), *table.shape[1:]))
    for group in by_length(as_looked_up, offsets):
        out[group.rows] = table[group.read(ids)].astype(widened(table.dtype), copy=False).argmax(1)
    return out


@np.errstate(all="ignore")
def softmax_gradient(g: np.ndarray, shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out = np.multiply(g, shares, out=empty(g.shape, g.dtype))
    totals = bag_sum(out, offsets, None, None, g.dtype)
    np.subtract(g, totals.repeat(offsets[1:] - offsets[:-1], 0), out=out)
    return np.multiply(out, shares, out=out)
