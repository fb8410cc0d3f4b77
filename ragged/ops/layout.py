"""Operations on the rows themselves: merging, cutting, numbering and spreading over them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import arange, assign, backend_for, empty
from ..backends.dtypes import INT64
from ..backends.rows import First, grid
from ..backends.rules import require_one_device
from .inputs import clip, per_row, whole_number
from .level import Level
from .move import movable
from .nested import Nested, level_of, require_equal_levels, stacked
from .structure import checked_lengths
from .take import gather, remap, span_indices, spread, take_rows


def flatten(x: Nested, axis: int | None) -> Nested:
    if axis is None:
        return Nested(x.data)
    k = level_of(x, axis, "flatten")
    if k == 0:
        return x.inside(0)
    outer, inner = x.levels[k - 1], x.levels[k]
    device = outer.home if outer.home == inner.home else x.data.device
    merged = Level(gather(inner.on(device), outer.on(device)), inner.total)
    return x.inside(k).under((*x.levels[: k - 1], merged))


def row_ids(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "row_ids")
    return Nested(spread(arange(x.levels[k].count, x.data.device), x.levels[k]), x.levels[: k + 1])


def positions(x: Nested, axis: int | None) -> Nested:
    k = level_of(x, axis, "positions")
    level, device = x.levels[k], x.data.device
    return Nested(
        arange(level.total, device) - spread(level.on(device)[:-1], level), x.levels[: k + 1]
    )


def expand(values: Nested, like: Nested) -> Nested:
    require_one_device([values.data.device, like.data.device])
    depth = len(values.levels)
    if values.rows != like.rows or depth > len(like.levels):
        raise ValueError(
            f"expand needs one value for each row of shape {like.shape}, not shape {values.shape}."
        )
    require_equal_levels(values.levels, like.levels[:depth], "expand")
    data = values.data
    for level in like.levels[depth:]:
        data = spread(data, level)
    return Nested(data, like.levels)


def repeat(x: Nested, counts: Any) -> Nested:
    device = x.data.device
    counts = per_row(counts, "counts", x.rows, device)
    if type(counts) is int:
        each = whole_number(counts, "counts")
        copies = Level.uniform(x.rows, each, x.levels[0].planning_device(device))
    else:
        copies = checked_lengths(counts, device, "counts")
    return take_rows(x, spread(arange(x.rows, copies.home), copies))


def chunk(x: Nested, size: int, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "chunk"), clip(whole_number(size, "size", 1))
    level = x.levels[k]
    stacked((level, *x.levels))
    device = level.planning_device(x.data.device)
    counts = (level.lengths(device) + (size - 1)) // size
    pieces = Level.of(backend_for(counts, level.count).plan_lengths(counts))
    offsets = empty((pieces.total + 1,), INT64, device)
    assign(offsets[:-1], span_indices(level.on(device)[:-1], pieces, min(size, level.total)))
    assign(offsets[-1:], level.on(device)[-1:])
    return x.inside(k).under((*x.levels[:k], pieces, Level(offsets, level.total)))


def windows(x: Nested, size: int, start: int, fill: Any, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "windows"), whole_number(size, "size")
    start = clip(whole_number(start, "start", -np.inf))
    (items, rest), level = movable(x, k, fill), x.levels[k]
    out = empty((level.total, size, *items.shape[1:]), items.dtype, items.device)
    flat, source = out.reshape((level.total * size, *items.shape[1:])), level.rows(items)
    source.picks = row_ids(x, k + 1).data
    first = First(per_row=positions(x, k + 1).data + start)
    remap(grid(flat, level.total, size), source, first, 1, rest)
    if k == len(x.levels) - 1:
        return Nested(out, x.levels)
    # A fixed axis cannot come before a ragged one, so there the windows are a level.
    each = Level.uniform(level.total, size, items.device)
    return take_rows(x.inside(k), flat, holes=True).under((*x.levels[: k + 1], each))
