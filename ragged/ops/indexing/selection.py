"""Selections: plans that say which items to keep, and in what rows.

Planning reads only an array's rows and its place. So one plan applies to any buffer with as many
items, and all its results share their levels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ... import primitives
from ...basics.layouts import Spans
from ...core.level import Level
from ...core.nested import Nested, stacked
from ...primitives import CPU, Buffer, transfer


@dataclass(slots=True, eq=False)
class Flagged:
    flags: Buffer
    count: int


@dataclass(slots=True, eq=False)
class Selection:
    """`items` are indices of any shape, flags, spans and the rows that they make, or a view."""

    items: Buffer | Flagged | tuple[Spans[Buffer], Level] | slice
    levels: tuple[Level, ...] = ()
    distinct: bool = False  # no index is repeated

    def apply(self, data: Buffer) -> Nested:
        items = self.items
        if isinstance(items, tuple):
            result = primitives.copy_spans(data, items[0], items[1].packed(data.device))
        elif isinstance(items, Flagged):
            result = primitives.compress(data, transfer(items.flags, data.device), items.count)
        elif isinstance(items, slice):
            result = data[items]
        else:
            result = gather(data, items, self.distinct)
        return Nested(result, self.levels)

    def under(self, levels: tuple[Level, ...]) -> Selection:
        return (
            Selection(self.items, stacked(levels + self.levels), self.distinct) if levels else self
        )


def gather(data: Buffer, indices: Buffer, distinct: bool = False) -> Buffer:
    """``data[indices]``, for indices of any shape and place that are known to be in range."""
    indices = transfer(indices, data.device)
    if len(indices.shape) == 1:
        return primitives.gather(data, indices, distinct)
    items = primitives.gather(data, indices.reshape(indices.size), distinct)
    return items.reshape((*indices.shape, *data.shape[1:]))


def spread(values: Buffer, level: Level) -> Buffer:
    """Give each item its row's value."""
    return primitives.spread(values, level.packed(values.device))


def span_indices(starts: Buffer, level: Level, stride: int = 1) -> Buffer:
    return primitives.number(level.packed(starts.device), starts, stride)


def select_spans(
    x: Nested, spans: Spans[Buffer], level: Level, depth: int = 0, outer: tuple[Level, ...] = ()
) -> Selection:
    """Rows of `level`'s lengths under the `outer` levels, made of spans of items or sub-rows.

    The spans count what lies inside the first `depth` levels of `x`.
    """
    if len(x.levels) > depth:
        indices, inner = span_indices(spans.starts, level, spans.stride), x.inside(depth - 1)
        return select_rows(inner, indices, distinct=spans.distinct).under((*outer, level))
    if spans.starts.device != x.data.device:
        spans = replace(spans, starts=transfer(spans.starts, x.data.device))
    return Selection((spans, level), (*outer, level))


def plan_rows(
    x: Nested, indices: Buffer, holes: bool = False, permutation: bool = False
) -> tuple[Buffer, Level]:
    """The starts and the level of `x`'s rows at `indices`."""
    source, device = x.levels[0], x.data.device
    if device != CPU:
        device = source.planning_device(device, indices)
        indices = transfer(indices, device)
    plan = primitives.plan_rows(source.on(device), indices, holes)
    return plan.starts, source.permuted(plan.offsets) if permutation else Level.of(plan)


def select_rows(
    x: Nested,
    indices: Buffer,
    holes: bool = False,
    permutation: bool = False,
    distinct: bool = False,
) -> Selection:
    """Rows at indices that are known to be in range. With `holes`, -1 is an empty row.

    A `permutation` keeps every size, and so never waits for a GPU.
    """
    if not x.levels:
        return Selection(transfer(indices, x.data.device), (), distinct or permutation)
    starts, level = plan_rows(x, indices, holes, permutation)
    if permutation and len(x.levels) > 1:
        return select_rows(x.inside(0), span_indices(starts, level), False, True).under((level,))
    return select_spans(x, Spans(starts, 1, distinct or permutation), level, 1)


def select_range(x: Nested, start: int, stop: int) -> Selection:
    levels = []
    for level in x.levels:
        cut, start, stop = level.cut(start, stop)
        levels.append(cut)
    return Selection(slice(start, stop), tuple(levels))


def select_row(x: Nested, index: int) -> Selection:
    if not -x.rows <= index < x.rows:
        raise IndexError(f"Index {index} is out of range for {x.rows} rows.")
    index %= x.rows
    return select_range(x.inside(0), *x.levels[0].bounds(index, index + 1))
