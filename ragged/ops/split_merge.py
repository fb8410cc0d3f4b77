"""Removing a level (`flatten`), and adding one by cutting rows into pieces (`chunk`, `split`)."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_within_reach
from ..basics.dtypes import BOOL
from ..basics.layouts import Spans
from ..core.level import Level
from ..core.nested import Nested, level_of, require_equal_levels, stacked
from ..primitives import Buffer
from .indexing.by_mask import kept
from .indexing.selection import gather, select_spans, span_indices, spread
from .inputs import clip, whole_number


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


def chunk(x: Nested, size: int, step: int | None, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "chunk"), clip(whole_number(size, "size", 1))
    step = size if step is None else clip(whole_number(step, "step", 1))
    level = x.levels[k]
    stacked((level, *x.levels))
    device = level.planning_device(x.data.device)
    offsets, lengths = level.on(device), level.lengths(device)
    counts = (lengths + (step - 1)) // step
    if step < size:  # no piece follows one that reaches the end
        counts = np.minimum(counts, (np.maximum(lengths - size, 0) + (step - 1)) // step + 1)
    pieces = Level.of(primitives.plan_lengths(counts))
    starts, outer = span_indices(offsets[:-1], pieces, min(step, level.total)), x.levels[:k]
    if step == size:
        return x.inside(k).under((*outer, pieces, Level.starting_at(starts, level.total)))
    each = Level.of(primitives.plan_lengths(np.minimum(spread(offsets[1:], pieces) - starts, size)))
    spans = Spans(starts, 1, distinct=step > size, in_order=step > size)
    return select_spans(x.inside(k), spans, each).under((*outer, pieces)).apply(x.data)


def split(x: Nested, starts: Any, axis: int | None) -> Nested:
    k = level_of(x, axis, "split")
    if type(starts) is not Nested or len(starts.levels) != k + 1 or starts.data.ndim > 1:
        raise TypeError(f"starts must be ragged bools of shape {x.shape[: k + 2]}.")
    if starts.data.dtype != BOOL and not starts.untyped:
        raise TypeError(
            f"starts must be bools, not {starts.data.dtype}. Compare them, as in x != 0."
        )
    require_within_reach(x.data.device, starts.data.device)
    require_equal_levels(x.levels[: k + 1], starts.levels, "split")
    stacked((x.levels[k], *x.levels))
    flags = starts.data.astype(BOOL, copy=False)
    flags = primitives.apply(np.logical_or, flags, firsts(x.levels[k], flags.device))
    pieces = kept(x.levels[k], flags)
    indices = primitives.nonzero(flags, pieces.total)
    return x.inside(k).under((*x.levels[:k], pieces, Level.starting_at(indices, x.levels[k].total)))


def firsts(level: Level, device: str) -> Buffer:
    """Return a flag for each item, which is true for the first item of each row."""
    falses = primitives.full((level.total,), np.array(False), device)
    return primitives.shift(falses, level.on(device), -1, np.array(True))
