"""Merging and cutting rows, which leaves the data where it is."""

from __future__ import annotations

from .. import primitives
from ..core.level import Level
from ..core.nested import Nested, level_of, stacked
from .inputs import clip, whole_number
from .selection import gather, span_indices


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


def chunk(x: Nested, size: int, axis: int | None) -> Nested:
    k, size = level_of(x, axis, "chunk"), clip(whole_number(size, "size", 1))
    level = x.levels[k]
    stacked((level, *x.levels))
    device = level.planning_device(x.data.device)
    counts = (level.lengths(device) + (size - 1)) // size
    pieces = Level.of(primitives.plan_lengths(counts))
    starts = span_indices(level.on(device)[:-1], pieces, min(size, level.total))
    offsets = primitives.join([starts, level.on(device)[-1:]])
    return x.inside(k).under((*x.levels[:k], pieces, Level(offsets, level.total)))
