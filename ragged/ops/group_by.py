"""Grouping the rows of a table by their keys."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer
from . import make_levels
from .indexing.selection import gather, select_rows
from .inputs import as_vector
from .sort_keys import ordered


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
    numbers = [ordered(x.data, "group_by") for x in keys]
    count, device = numbers[0].size, numbers[0].device
    order = sorting_order(numbers[-1])
    for each in reversed(numbers[:-1]):
        order = gather(order, sorting_order(gather(each, order)))
    whole = primitives.arange(2, device, count)
    changes = [primitives.run_starts(gather(each, order), whole) for each in numbers]
    starts = primitives.nonzero(reduce(operator.or_, changes))
    level = Level.starting_at(starts, count)
    firsts = gather(order, starts)
    for x in reversed(order_by):
        order = gather(order, sorting_order(gather(ordered(x.data, "order_by"), order), level))
    return firsts, Nested(order, (level,))


def from_unsorted_row_ids(x: Nested, row_ids: Any, n_rows: int | None) -> Nested:
    ids = as_vector(row_ids, "row_ids", x.data.device)
    order = sorting_order(ids)
    level = make_levels.from_row_ids(row_ids, n_rows, x.rows, x.data.device, gather(ids, order))
    return select_rows(x, order, permutation=True).under((level,)).apply(x.data).made_from(x)


def inverted(order: Buffer) -> Buffer | None:
    """The inverse of a permutation, or None if it is not one."""
    count = order.size
    uses = primitives.bincount(
        np.where((order >= 0) & (order < count), order, count), None, count + 1
    )
    if count and not primitives.extremes(uses[:count])[0]:
        return None
    return primitives.scatter(primitives.arange(count, order.device), order, count)
