"""Grouping the rows of a table by their keys."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device, require_within_reach
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer
from . import make_levels
from .compare import lined_up_with, needs_keys
from .indexing.selection import gather, select_rows, spread
from .inputs import as_vector
from .sort_keys import ordered, ordered_together


def sorting_order(keys: Buffer, level: Level | None = None) -> Buffer:
    """Return flat indices that stably sort `keys`: within the rows of `level`, or as a whole."""
    rows = Level.uniform(1, keys.size, keys.device) if level is None else level
    offsets = rows.on(keys.device)
    order = primitives.sort(keys, offsets, rows.longest, False, True)
    return order if level is None else primitives.locate(offsets, order, offsets)


def bags_of(ids: Buffer, count: int) -> tuple[Buffer, Level]:
    """Group items by their `ids`, which are from 0 to ``count - 1``.

    The result is the indices that sort the items by id, and a level with a row for each id.
    """
    order = sorting_order(ids)
    edges = primitives.searchsorted(gather(ids, order), primitives.arange(count + 1, ids.device))
    return order, Level(edges, ids.size)


def group_rows(keys: Sequence[Nested], order_by: Sequence[Nested]) -> tuple[Buffer, Nested]:
    """Return the index of each group's first table row, and a row of all its indices."""
    if not keys:
        raise ValueError("group_by needs at least one array of keys.")
    for x in (*keys, *order_by):
        if x.ndim != 1 or x.shape != keys[0].shape:
            raise ValueError(
                "keys and order_by must be dense, one-dimensional and of one length, not of shapes "
                f"{', '.join(str(y.shape) for y in (*keys, *order_by))}."
            )
    require_one_device([x.data.device for x in (*keys, *order_by)])
    order, firsts, level = _equal_runs([ordered(x.data, "group_by") for x in keys])
    for x in reversed(order_by):
        order = gather(order, sorting_order(gather(ordered(x.data, "order_by"), order), level))
    return firsts, Nested(order, (level,))


def _equal_runs(columns: Sequence[Buffer]) -> tuple[Buffer, Buffer, Level]:
    """Stably sort a table of numbers, and find its runs of equal rows.

    The result is the sorting indices, the first of those in each run, and the runs' level.
    """
    count, device = columns[0].size, columns[0].device
    order = sorting_order(columns[-1])
    for each in reversed(columns[:-1]):
        order = gather(order, sorting_order(gather(each, order)))
    whole = primitives.arange(2, device, count)
    changes = [primitives.run_starts(gather(each, order), whole) for each in columns]
    starts = primitives.nonzero(reduce(operator.or_, changes))
    return order, gather(order, starts), Level.starting_at(starts, count)


def select_groups(
    distinct: Sequence[Buffer], plan: Nested, groups: Sequence[Nested]
) -> tuple[list[Buffer], Nested]:
    """Return a copy of `groups` on the plan's device, and the plan's row for each of them.

    `distinct` has the keys of the plan's rows. A group that is not among them gets an empty row.
    """
    if len(groups) != len(distinct) or any(
        x.ndim != 1 or x.shape != groups[0].shape for x in groups
    ):
        raise ValueError(
            f"groups must have as many columns as keys, {len(distinct)}, each dense, "
            "one-dimensional and of one length. Their shapes are "
            f"{', '.join(str(x.shape) for x in groups)}."
        )
    device, count = plan.data.device, plan.rows
    given, columns, inexact = [], [], []
    for keys, group in zip(distinct, groups, strict=True):
        require_within_reach(device, group.data.device)
        wanted = group.data
        wanted = wanted.copy() if wanted.device == device else primitives.transfer(wanted, device)
        given.append(wanted)
        if needs_keys(keys, wanted):
            keys, near = lined_up_with(keys, wanted)
            wanted = near.keys
            inexact.append(near.inexact)
        columns.append(primitives.join(ordered_together(keys, wanted, "group_by")))
    # The keys come before the groups, so a run starts with its key if it has one.
    order, firsts, runs = _equal_runs(columns)
    rows = primitives.scatter(spread(firsts, runs), order, order.size)[count:]
    rows = np.where(reduce(operator.or_, inexact, rows >= count), -1, rows)
    return given, select_rows(plan, rows, holes=True).apply(plan.data)


def from_unsorted_row_ids(x: Nested, row_ids: Any, n_rows: int | None) -> Nested:
    ids = as_vector(row_ids, "row_ids", x.data.device)
    order = sorting_order(ids)
    level = make_levels.from_row_ids(row_ids, n_rows, x.rows, x.data.device, gather(ids, order))
    return select_rows(x, order, permutation=True).under((level,)).apply(x.data).made_from(x)
