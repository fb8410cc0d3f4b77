"""Combinations of a row's items, and products of two rows. Their size is checked first."""

from __future__ import annotations

from math import prod

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64
from ..basics.layouts import HUGE, Spans
from ..basics.rules import require_one_device
from ..core.level import Level
from ..core.nested import Nested, level_of, require_equal_levels, stacked
from ..primitives import Buffer, to_host
from .inputs import whole_number
from .regrouping import flatten
from .selection import gather, select_rows, select_spans, span_indices, spread

MOST_COMBINED = 64


def _require_room(counts: Buffer, arrays: list[Nested], name: str) -> None:
    """`counts` are floats, which do not wrap round."""
    whole = primitives.arange(2, counts.device, counts.size)
    total = to_host(primitives.reduce("sum", counts, whole, FLOAT64)).item()
    each = sum(8 if x.levels else prod(x.data.shape[1:]) * x.data.dtype.itemsize for x in arrays)
    try:
        if total * max(each, 1) > HUGE:
            raise MemoryError
        primitives.require_room((int(total) * each,), np.dtype(np.uint8), counts.device)
    except MemoryError:
        raise MemoryError(
            f"There is no room for the {total:.3g} results of {name}. Shorten the longest rows "
            "with head or topk, or take fewer rows at a time."
        ) from None


def _repeated(inner: Nested, indices: Buffer | None, level: Level) -> Nested:
    """Each of these items or sub-rows, or of all, as often as `level` says."""
    if inner.levels:
        numbers = primitives.arange(inner.rows, inner.data.device) if indices is None else indices
        return select_rows(inner, spread(numbers, level)).apply(inner.data)
    return Nested(spread(inner.data if indices is None else gather(inner.data, indices), level))


def combinations(x: Nested, n: int, axis: int | None) -> list[Nested]:
    k, n, device = level_of(x, axis, "combinations"), whole_number(n, "n", 1), x.data.device
    if n > MOST_COMBINED:
        raise ValueError(f"n must be at most {MOST_COMBINED}, not {n}.")
    inner, edges = x.inside(k), x.levels[k].on(device)
    counts = lengths = x.levels[k].lengths(device).astype(FLOAT64)
    with np.errstate(all="ignore"):
        for j in range(1, n):
            counts = counts * np.maximum(lengths - j, 0) / (j + 1)
    _require_room(np.where(lengths < n, 0, counts), [inner] * n, "combinations")
    # Each step extends every choice so far by each item that leaves enough for the steps after.
    chosen: list[Buffer] = []
    starts, stops = edges[:-1], edges[1:]
    for left in reversed(range(n)):
        level = Level.of(primitives.plan_lengths(np.maximum(stops - starts - left, 0)))
        edges = gather(level.on(device), edges if chosen else primitives.arange(edges.size, device))
        if left:
            chosen = [*(spread(each, level) for each in chosen), span_indices(starts, level)]
            starts, stops = chosen[-1] + 1, spread(stops, level)
    last = select_spans(inner, Spans(starts), level).apply(x.data).inside(0)
    outer = (*x.levels[:k], Level(edges, level.total))
    return [y.under(outer) for y in (*(_repeated(inner, each, level) for each in chosen), last)]


def cartesian(x: Nested, y: Nested, nested: bool) -> list[Nested]:
    require_one_device([x.data.device, y.data.device])
    if len(x.levels) != len(y.levels) or x.levels[-1].count != y.levels[-1].count:
        raise ValueError(
            f"cartesian needs the same rows in each array, not {x.shape} and {y.shape}."
        )
    require_equal_levels(x.levels[:-1], y.levels[:-1], "cartesian")
    device, ours, theirs = x.data.device, x.levels[-1], y.levels[-1]
    left, right, lengths = Nested(x.data), Nested(y.data), theirs.lengths(device)
    _require_room(ours.lengths(device).astype(FLOAT64) * lengths, [left, right], "cartesian")
    level = Level.of(primitives.plan_lengths(spread(lengths, ours)))
    spans = Spans(spread(theirs.on(device)[:-1], ours))
    parts = _repeated(left, None, level), select_spans(right, spans, level).apply(y.data)
    levels = (*x.levels, level)
    if not nested:
        levels = flatten(Nested(parts[0].data, levels), len(levels)).levels
    return [Nested(part.data, stacked(levels)) for part in parts]
