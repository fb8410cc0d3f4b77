"""The primitives that only move items. They take any fixed-size dtype, and keep every byte.

Row ``r`` is ``data[offsets[r]:offsets[r + 1]]``. A `fill` is the value for positions that have no
source item. ``basics/layouts.py`` defines `Packed`, `Grid`, `Spans`, `Cut` and ``HUGE``.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ..basics.layouts import UNCUT, Cut, Grid, Move, Packed, Part, Spans, rows_in
from .devices import Buffer
from .dispatch import items_of, launcher


def _elements(items: int, like: Buffer) -> int:
    """Return the number of elements in `items` items shaped like those of `like`.

    An item with no elements counts as one.
    """
    return items if like.ndim == 1 else items * (prod(like.shape[1:]) or 1)


def reverse(data: Buffer, offsets: Buffer) -> Buffer:
    """Each row backwards."""
    return launcher("reverse", data, data.size + offsets.size)(data, offsets)


def shift(
    data: Buffer,
    offsets: Buffer,
    by: Buffer | int,
    fill: np.ndarray,
    target: Packed[Buffer] | None = None,
) -> Buffer:
    """Item ``t`` becomes ``row[t + by]``, or `fill` outside the row.

    `by` is one number or one for each row, at most ``HUGE`` in size. The rows keep their lengths,
    or take those of a `target`.
    """
    elements = (data.size if target is None else _elements(target.total, data)) + offsets.size
    per_row = hasattr(by, "device")
    by_one = type(by) is int and target is None and (by == 1 or by == -1)
    return launcher("shift", data, elements, per_row, by_one)(data, offsets, by, fill, target)


def windows(data: Buffer, offsets: Buffer, size: int, start: int, fill: np.ndarray) -> Buffer:
    """``[items, size, *item]``: item ``t`` becomes ``row[t + start + j]`` or `fill`, for each j.

    `start` is at most ``HUGE`` in size.
    """
    launch = launcher("windows", data, data.size * size + offsets.size, size, start)
    return launch(data, offsets, size, start, fill)


def pad(data: Buffer, offsets: Buffer, grid: Grid, fill: np.ndarray, cut: Cut = UNCUT) -> Buffer:
    """``[*grid.shape, *item]``: each row in its slot, which it must fit after the `cut`."""
    elements = _elements(grid.rows * grid.width, data) + grid.rows
    return launcher("pad", data, elements, grid.time_major)(data, offsets, grid, fill, cut)


def mask(rows: Packed[Buffer], grid: Grid, cut: Cut = UNCUT) -> Buffer:
    """Bools of ``grid.shape``, true where `pad` puts an item."""
    launch = launcher("mask", rows.offsets, grid.rows * (grid.width + 1), grid.time_major)
    return launch(rows, grid, cut)


def unpad(padded: Buffer, grid: Grid, rows: Packed[Buffer]) -> Buffer:
    """The items of `rows`, from their slots in ``padded[*grid.shape, *item]``."""
    items = items_of(padded, 2)
    launch = launcher("unpad", items, rows.total * prod(items.shape) + grid.rows, grid.time_major)
    return launch(padded, grid, rows)


def copy_spans(data: Buffer, spans: Spans[Buffer], rows: Packed[Buffer]) -> Buffer:
    """Copy `spans` end to end, with the lengths that `rows` gives. The stride must not be 0.

    An empty span may start anywhere from -1 to ``len(data)``.
    """
    elements = _elements(rows.total, data) + rows.offsets.size
    return launcher("copy_spans", data, elements, spans.stride == 1)(data, spans, rows)


def spread(values: Buffer, rows: Packed[Buffer]) -> Buffer:
    """``values[r]`` for each item of row ``r``."""
    elements = _elements(rows.total, values) + rows.offsets.size
    return launcher("spread", values, elements)(values, rows)


def gather(data: Buffer, indices: Buffer, distinct: bool = False) -> Buffer:
    """``data[indices]``, for 1-D indices from 0 to ``len(data) - 1``.

    Knowing that they are `distinct` makes a gradient quicker.
    """
    return launcher("gather", data, _elements(indices.size, data))(data, indices, distinct)


def scatter(values: Buffer, indices: Buffer, count: int) -> Buffer:
    """Return `count` zeroed items, with ``values[i]`` written at ``indices[i]``.

    The indices must be distinct. Those that are out of range are ignored.
    """
    elements = values.size + _elements(count, values)
    return launcher("scatter", values, elements)(values, indices, count)


def interleave(parts: Sequence[Part[Buffer]]) -> tuple[Buffer, Buffer]:
    """Join row ``r`` of every part into row ``r`` of the result, and return items and offsets.

    There are one or more parts, all with the same dtype, item shape and number of rows.
    """
    first, items = parts[0][0], 0
    for _, layout in parts:
        items += layout.total
    elements = _elements(items, first) + rows_in(parts[0][1])
    return launcher("interleave", first, elements, len(parts) == 2)(parts)


def join(buffers: Sequence[Buffer]) -> Buffer:
    """Concatenate one or more buffers that have the same dtype and item shape."""
    return launcher("join", buffers[0], 0)(buffers)


def realign(padded: Buffer, grid: Grid, offsets: Buffer, moves: Sequence[Move]) -> Buffer:
    """``padded[*grid.shape, *item]`` with each row moved within its slot.

    The grid's rows form one equal group for each move, and every group has the lengths of
    `offsets`. With several moves the grid is time-major; it is never `at_end`. A row is read from
    the start of its slot, or for ``"to_start"`` from the end. ``"reverse"`` leaves the padding as
    it is, and the other moves make it zero.
    """
    elements = padded.size + grid.rows
    launch = launcher("realign", items_of(padded, 2), elements, grid.time_major, tuple(moves))
    return launch(padded, grid, offsets, moves)


def end_steps(padded: Buffer, offsets: Buffer, lasts: Sequence[bool]) -> Buffer:
    """``[groups, rows, *item]`` from ``padded[width, groups, rows, *item]``.

    It holds each row's last item in the groups that `lasts` marks, its first in the others, and
    zero for an empty row.
    """
    return launcher("end_steps", items_of(padded, 3), 0)(padded, offsets, lasts)
