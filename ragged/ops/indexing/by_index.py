"""Selecting rows or items by integer indices, with bounds checks.

*Picks* are positions within rows, and *flat* indices count from the start of the data. `given` is
the indices as the user passed them, for error messages.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ... import primitives
from ...basics.layouts import Spans
from ...core.level import Level
from ...core.nested import Nested
from ...primitives import Buffer, to_host
from ..inputs import as_integers, on_host, per_row, whole_number
from ..make_levels import checked_lengths
from .selection import Selection, plan_rows, select_rows, select_spans, spread


def _out_of_range(indices: Any, rows: int) -> IndexError:
    given = on_host(indices).reshape(-1)
    index = next(i for i in (given.max(), given.min()) if not -rows <= int(i) < rows)
    return IndexError(f"Index {index} is out of range for {rows} rows.")


def wrapped(flat: Buffer, rows: int, given: Any) -> Buffer:
    """Check that the indices are in range for `rows`, and make negative ones non-negative."""
    if primitives.checks_later(
        lambda: (flat >= -rows) & (flat < rows), "An index is out of range."
    ):
        # A compiled graph may run its kernels before its checks, so clamp the indices.
        return np.minimum(np.maximum(np.where(flat < 0, flat + rows, flat), 0), rows - 1)
    least, greatest = primitives.extremes(flat) if flat.size else (0, -1)
    if least < -rows or greatest >= rows:
        raise _out_of_range(given, rows)
    return np.where(flat < 0, flat + rows, flat) if least < 0 else flat


def take(x: Nested, indices: Any) -> Selection:
    """Select rows of `x`. The result is arranged like `indices`, which are ragged or dense."""
    indices, levels = (indices.data, indices.levels) if type(indices) is Nested else (indices, ())
    numbers = as_integers(indices, "indices", x.data.device)
    shape = numbers.shape
    flat = numbers if len(shape) == 1 else numbers.reshape(numbers.size)
    if not x.levels:
        return Selection(wrapped(flat, x.rows, indices).reshape(shape), levels)
    starts, level = plan_rows(x, flat)
    if level.shortest < 0:
        raise _out_of_range(indices, x.rows)
    result = select_spans(x, Spans(starts), level, 1)
    if len(shape) == 1:
        return result.under(levels) if levels else result
    if not shape:
        return Selection(result.items, result.levels[1:])
    fixed = [
        Level.uniform(prod(shape[:axis]), shape[axis], flat.device) for axis in range(1, len(shape))
    ]
    return result.under((*levels, *fixed))


def repeat(x: Nested, counts: Any) -> Selection:
    device = x.data.device
    counts = per_row(counts, "counts", x.rows, device)
    if type(counts) is int:
        each = whole_number(counts, "counts")
        copies = Level.uniform(x.rows, each, x.levels[0].planning_device(device))
    else:
        copies = checked_lengths(counts, device, "counts")
    return select_rows(x, spread(primitives.arange(x.rows, copies.home), copies))


def flat_indices(level: Level, picks: Buffer, rows: Level, given: Any) -> Buffer:
    """Convert positions within the rows of `level` to flat indices, or raise `IndexError`.

    `rows` divides `picks` into one group for each row of `level`.
    """
    device = picks.device
    flat = primitives.locate(level.on(device), picks, rows.on(device))
    if flat.size and primitives.extremes(flat)[0] < 0:  # redo it to report the bad index
        ids = primitives.number(rows.packed(device), 1, 0)
        return within_rows(ids * 0, spread(level.lengths(device), rows), picks, lambda: ids, given)
    return flat


def picked(x: Nested, k: int, picks: Buffer, rows: Level | None, given: Any) -> Nested:
    """Return the items or sub-rows at positions `picks` within the rows of level `k`.

    `rows` divides `picks` into one group for each row. If it is None, each row has one pick.
    """
    level, device, data = x.levels[k], picks.device, x.data
    offsets, levels = level.on(device), x.levels[:k] if rows is None else (*x.levels[:k], rows)
    edges = None if rows is None else rows.on(device)
    at_once = k == len(x.levels) - 1 and device == data.device
    if at_once and (items := primitives.pick(data, offsets, picks, edges, None)) is not None:
        return Nested(items, levels)
    flat = flat_indices(level, picks, rows or Level.uniform(level.count, 1, device), given)
    return select_rows(x.inside(k), flat, distinct=rows is None).under(levels).apply(data)


def within_rows(
    starts: Buffer, lengths: Buffer, picks: Buffer, rows: Callable[[], Buffer], given: Any = None
) -> Buffer:
    """Convert `picks` to flat indices, for rows with these `starts` and `lengths`.

    The three arrays broadcast together. A pick that is out of range raises `IndexError`, whose
    message takes the row's number from ``rows()`` and the user's index from `given`.
    """
    given = picks if given is None else given
    inside = np.where(picks < 0, picks + lengths, picks)
    flat = np.where((inside >= 0) & (inside < lengths), starts + inside, -1)
    if flat.size and primitives.extremes(flat.reshape(flat.size))[0] < 0:
        where = np.unravel_index(to_host(flat).argmin(), flat.shape)
        index, row, length = (
            np.broadcast_to(on_host(each), flat.shape)[where] for each in (given, rows(), lengths)
        )
        raise IndexError(
            f"Index {index} is out of range for row {row}, which is {length} long. To allow "
            "short rows, use pick with a fill, or slice."
        )
    return flat
