"""Validating users' offsets, lengths, row ids and spans, and making levels from them.

A *level* is a validated array of offsets. Each check runs on the device that holds the argument.
Only after a failure are the values copied to the host to find the offending one, so every back end
gives the same message. `total` is the number of items that the rows must cover.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import INT64
from ..basics.layouts import HUGE, Spans
from ..core.level import Level
from ..core.nested import Nested, stacked
from ..primitives import CPU, Buffer, to_host, transfer
from .indexing.selection import select_spans
from .inputs import as_vector, on_host, whole_number

_FEW_ROWS = 4096
# Below this mean row length, counting the row ids is quicker than searching for each row's start.
_SHORT_ROWS = 16
_RENUMBER = "Number the rows from 0, with numpy.unique(row_ids, return_inverse=True)[1]."


def from_offsets(offsets: Any, total: int | None, device: str | None) -> Level:
    """Validate `offsets` and make a level. If `total` is None, the last offset is not checked."""
    values = as_vector(offsets, "offsets", device)
    rows = len(values) - 1
    if rows > 0 and total is not None and values.device != CPU:
        # If every row lies within the data and the lengths add up to `total`, then the offsets must
        # start at 0 and end at `total`.
        level = Level.of(primitives.plan_spans(values[:-1], values[1:], total))
        if level.shortest >= 0 and level.total == total:
            return level
    elif rows >= 0:
        values = np.array(to_host(values))
        ends_well = values.item(0) == 0 and total in (None, values.item(-1))
        if ends_well and 0 < rows <= _FEW_ROWS:  # this check also measures the rows
            shortest, longest = primitives.extremes(values[1:] - values[:-1])
            if shortest >= 0 and longest * rows < 2**63:
                return Level(values, values.item(-1), (shortest, longest))
        if ends_well and not (values[1:] < values[:-1]).any():
            return Level(values, values.item(-1))
    raise ValueError(_offsets_problem(on_host(offsets), total))


def _offsets_problem(offsets: np.ndarray, total: int | None) -> str:
    lengths = "\nIf these are row lengths, use RaggedArray.from_lengths."
    spans = "\nFor rows that cover part of the data, use RaggedArray.from_spans."
    if not len(offsets):
        return "offsets must have one more entry than there are rows: [0] for no rows." + lengths
    if (falls := offsets[1:] < offsets[:-1]).any():
        i = np.argmax(falls)
        return (
            f"offsets must not decrease, but offsets[{i}] is {offsets[i]} and offsets[{i + 1}] is "
            f"{offsets[i + 1]}.{lengths}"
        )
    if offsets[0]:
        return f"offsets must start at 0, not {offsets[0]}.{lengths}{spans}"
    return f"offsets must end at len(data), which is {total}, not {offsets[-1]}.{lengths}{spans}"


def checked_lengths(lengths: Any, device: str | None, name: str = "lengths") -> Level:
    """Make a level from `lengths`, after checking that none is negative."""
    if type(lengths) is Level:
        return lengths
    values = as_vector(lengths, name, device)
    level = Level.of(primitives.plan_lengths(values))
    if level.shortest < 0:
        given = on_host(lengths)
        row = np.argmax(given < 0)
        raise ValueError(f"{name} must not be negative, but {name}[{row}] is {given[row]}.")
    return level


def from_lengths(lengths: Any, total: int, device: str) -> Level:
    level = checked_lengths(lengths, device)
    if level.total != total:
        given = level.total if lengths is level else sum(on_host(lengths).tolist())
        raise ValueError(
            f"lengths must add up to len(data), which is {total}, not {given}.\nFor offsets use "
            "RaggedArray(data, offsets), and for padded rows RaggedArray.from_padded."
        )
    return level


def padded_lengths(lengths: Any, rows: int, width: int, device: str) -> Level:
    """Make a level from `lengths`, which must be `rows` integers from 0 to `width`."""
    level = checked_lengths(lengths, device)
    if level.count != rows:
        raise ValueError(
            f"lengths must have one entry for each of the batch's {rows} rows, not {level.count}. "
            "Check which axis is the batch and which is time."
        )
    if level.longest > width:
        given = level.host_lengths() if lengths is level else on_host(lengths)
        row = np.argmax(given > width)
        raise ValueError(
            f"lengths must be from 0 to the padded length, {width}, but lengths[{row}] is "
            f"{given[row]}. Check which axis is the batch and which is time."
        )
    return level


def from_offset_lists(
    lod: Sequence[Any], total: int | None, device: str | None
) -> tuple[Level, ...]:
    """Make levels from a list of offset arrays, outermost first (a *LoD*)."""
    lod = stacked(tuple(lod))
    if not lod or any(isinstance(offsets, (int, np.integer)) for offsets in lod):
        raise ValueError(
            "A LoD is a list of one or more lists of offsets, outermost first, like [[0, 2, 5]]."
        )
    levels: list[Level] = []
    for number in reversed(range(len(lod))):
        try:
            levels.append(from_offsets(lod[number], total, device))
        except ValueError as error:
            below = "" if number == len(lod) - 1 else ", whose data is the next level's rows"
            raise ValueError(f"In level {number} of the LoD{below}: {error}") from None
        total = levels[-1].count
    return tuple(reversed(levels))


def from_row_ids(
    row_ids: Any, n_rows: int | None, total: int, device: str, in_order: Buffer | None = None
) -> Level:
    """Make a level from each item's row id.

    `in_order` is the sorted ids, if they needed sorting.
    """
    ids = as_vector(row_ids, "row_ids", device) if in_order is None else in_order
    if len(ids) != total:
        raise ValueError(f"row_ids must have one entry for each of {total} items, not {len(ids)}.")
    least, greatest = primitives.ends_in_order(ids) if total else (0, -1)
    if least < 0:
        given = on_host(row_ids)
        i = np.argmax(given < 0) if given.min() < 0 else np.argmax(given[1:] < given[:-1]) + 1
        remedy = _RENUMBER if given[i] < 0 else "For ids in any order, pass sorted=False."
        raise ValueError(
            f"row_ids must not be negative or decrease, but row_ids[{i}] is {given[i]}. {remedy}"
        )
    rows = greatest + 1 if n_rows is None else whole_number(n_rows, "n_rows")
    if rows <= greatest:
        raise ValueError(f"n_rows must be more than the last row id, {greatest}, not {rows}.")
    try:
        primitives.require_room((rows + 1,), INT64, ids.device)
    except MemoryError:
        raise (ValueError if rows > HUGE else MemoryError)(
            f"There is no room for a row for each id up to {rows - 1:,}. {_RENUMBER}"
        ) from None
    if total < _SHORT_ROWS * rows:
        return Level(primitives.plan_lengths(primitives.bincount(ids, None, rows)).offsets, total)
    return Level(primitives.searchsorted(ids, primitives.arange(rows + 1, ids.device)), total)


def from_spans(x: Nested, starts: Any, stops: Any) -> Nested:
    device, limit = x.data.device, x.rows
    first, last = as_vector(starts, "starts", device), as_vector(stops, "stops", device)
    if len(first) != len(last):
        raise ValueError(
            f"There must be as many starts as stops, not {len(first)} and {len(last)}."
        )
    if first.device != last.device:
        first, last = transfer(first, device), transfer(last, device)
    plan = primitives.plan_spans(first, last, limit)
    level = Level.of(plan)
    if level.shortest < 0:
        low, high = on_host(starts), on_host(stops)
        i = np.argmax((low < 0) | (low > high) | (high > limit))
        raise ValueError(
            f"Spans need 0 <= start <= stop <= len(data), which is {limit}, but span {i} is "
            f"{low[i]}:{high[i]}."
        )
    return select_spans(x, Spans(plan.starts), level).apply(x.data).made_from(x)
