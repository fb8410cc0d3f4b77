"""Selecting rows, sub-rows or items by boolean masks."""

from __future__ import annotations

from ... import primitives
from ...basics.checks import require_within_reach
from ...basics.dtypes import INT64
from ...basics.layouts import Spans
from ...core.level import Level
from ...core.nested import Nested
from ...primitives import CPU, Buffer
from .selection import Flagged, Selection, select_rows, select_spans


def keep_rows(x: Nested, flags: Buffer) -> Selection:
    if flags.shape != (x.rows,):
        raise IndexError(f"A mask of rows must have shape ({x.rows},), not {flags.shape}.")
    level, device = x.levels[0], flags.device
    require_within_reach(x.data.device, device)
    if device == CPU:
        return select_rows(x, primitives.nonzero(flags), distinct=True)
    # One reduction counts both the rows and their items, so the host waits for the GPU only once.
    sizes = primitives.join([flags.astype(INT64), level.lengths(device) * flags])
    halves = primitives.arange(3, device, x.rows)
    rows, total = primitives.reduce("sum", sizes, halves, INT64).tolist()
    plan = primitives.plan_rows(level.on(device), primitives.nonzero(flags, rows), False)
    return select_spans(x.inside(0), Spans(plan.starts, 1, True, True), Level(plan.offsets, total))


def keep_items(x: Nested, k: int, flags: Buffer) -> Selection:
    """Keep the items or sub-rows of level `k` whose flags are set."""
    level = kept(x.levels[k], flags)
    if k == len(x.levels) - 1:
        return Selection(Flagged(flags, level.total), (*x.levels[:k], level))
    indices = primitives.nonzero(flags, level.total)
    return select_rows(x.inside(k), indices, distinct=True).under((*x.levels[:k], level))


def kept(level: Level, flags: Buffer) -> Level:
    """Return the level that describes the rows once their unflagged items are removed."""
    return Level.of(primitives.plan_flags(flags, level.on(flags.device)))
