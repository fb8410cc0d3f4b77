"""`Selection`: a plan that says which items to keep, and which rows they form.

A selection depends only on an array's offsets and device, not on its values. It can therefore be
applied to any buffer with the same number of items, and all the results share their levels. A
*span* is a run of evenly spaced items, given by its start and a stride.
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
    """A boolean mask over the items, and the number of its true entries."""

    flags: Buffer
    count: int


@dataclass(slots=True, eq=False)
class Selection:
    """The `items` to take from a buffer, and the `levels` of the result.

    `items` is an index array of any shape, a mask, spans with the level that gives their lengths,
    or a slice, which yields a view.
    """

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
    """Return ``data[indices]``. The indices must be in range, but may have any shape or device."""
    indices = transfer(indices, data.device)
    if len(indices.shape) == 1:
        return primitives.gather(data, indices, distinct)
    items = primitives.gather(data, indices.reshape(indices.size), distinct)
    return items.reshape((*indices.shape, *data.shape[1:]))


def spread(values: Buffer, level: Level) -> Buffer:
    """Repeat ``values[r]`` once for each item of row ``r`` of `level`."""
    return primitives.spread(values, level.packed(values.device))


def span_indices(starts: Buffer, level: Level, stride: int = 1) -> Buffer:
    """Return ``starts[r] + t * stride`` for each position ``t`` of each row ``r`` of `level`."""
    return primitives.number(level.packed(starts.device), starts, stride)


def select_spans(
    x: Nested, spans: Spans[Buffer], level: Level, depth: int = 0, outer: tuple[Level, ...] = ()
) -> Selection:
    """Select one span of items or sub-rows for each row of `level`, which gives its length.

    The spans index the contents of level ``depth - 1`` of `x`, or the rows of `x` if `depth` is 0.
    The `outer` levels are placed outside `level` in the result.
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
    """Return where each row at `indices` starts in `x`, and the level of the selected rows."""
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
    """Select rows by indices that are known to be in range.

    With `holes`, index -1 selects an empty row. If the indices are a `permutation`, all totals are
    already known, so there is no wait for a GPU. `distinct` promises that no index is repeated.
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
