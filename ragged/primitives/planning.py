"""The primitives that compute offsets and indices.

The ``plan_*`` functions return a `Plan`: the offsets of a result's rows, and where each row starts
in the source. They report invalid input by a negative shortest length in the plan's summary.
"""

from __future__ import annotations

from ..basics.layouts import Plan
from .devices import Buffer
from .dispatch import launcher


def plan_lengths(lengths: Buffer) -> Plan[Buffer]:
    """Plan rows of these `lengths`, which must not be negative. The starts are unspecified."""
    return launcher("plan_lengths", lengths, lengths.size)(lengths)


def plan_spans(starts: Buffer, stops: Buffer, limit: int) -> Plan[Buffer]:
    """Plan one row for each span ``start:stop``, where ``0 <= start <= stop <= limit``."""
    return launcher("plan_spans", starts, starts.size)(starts, stops, limit)


def plan_rows(offsets: Buffer, indices: Buffer, holes: bool) -> Plan[Buffer]:
    """Plan the rows at `indices`, which must be in range. A negative index counts from the end.

    With `holes`, index -1 selects an empty row instead, and no other index may be negative.
    """
    return launcher("plan_rows", offsets, indices.size)(offsets, indices, holes)


def plan_slices(
    offsets: Buffer, start: Buffer | int, stop: Buffer | int, step: int
) -> Plan[Buffer]:
    """Plan ``row[start:stop:step]`` for each row. A bound is an int, or has a value for each row.

    The absolute value of `step`, and of a bound that is an int, must not exceed ``HUGE``.
    """
    return launcher("plan_slices", offsets, offsets.size)(offsets, start, stop, step)


def extremes(values: Buffer) -> tuple[int, int]:
    """Return the least and greatest of one or more int64 values. The host also accepts int32."""
    return launcher("extremes", values, values.size)(values)


def nonzero(flags: Buffer, count: int | None = None) -> Buffer:
    """Return the indices of the true 1-D `flags`.

    Passing their `count` avoids waiting for a GPU.
    """
    return launcher("nonzero", flags, flags.size)(flags, count)


def searchsorted(values: Buffer, keys: Buffer) -> Buffer:
    """For each of the 1-D int64 `keys`, how many of the sorted int64 `values` are less."""
    return launcher("searchsorted", keys, values.size + keys.size)(values, keys)
