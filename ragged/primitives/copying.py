"""The primitives that only move items. They take any fixed-size dtype, and keep every byte.

Row ``r`` is ``data[offsets[r]:offsets[r + 1]]``. A `fill` is the value for positions that have no
source item. A `Grid` describes a padded array, in which each row has a *slot* of ``grid.width``
items. ``basics/layouts.py`` defines `Packed`, `Grid`, `Spans`, `Cut` and ``HUGE``.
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

    `launcher` uses this number to estimate the work. An item with no elements counts as one.
    """
    return items if like.ndim == 1 else items * (prod(like.shape[1:]) or 1)


def reverse(data: Buffer, offsets: Buffer) -> Buffer:
    """Reverse the items of each row."""
    return launcher("reverse", data, data.size + offsets.size)(data, offsets)


def shift(
    data: Buffer,
    offsets: Buffer,
    by: Buffer | int,
    fill: np.ndarray,
    target: Packed[Buffer] | None = None,
) -> Buffer:
    """Replace item ``t`` of each row with ``row[t + by]``, or with `fill` if out of range.

    `by` is one number, or one number for each row, and ``abs(by)`` must not exceed ``HUGE``. The
    result has the row lengths of `target` if that is given, and otherwise those of the input.
    """
    elements = (data.size if target is None else _elements(target.total, data)) + offsets.size
    per_row = hasattr(by, "device")
    by_one = type(by) is int and target is None and (by == 1 or by == -1)
    return launcher("shift", data, elements, per_row, by_one)(data, offsets, by, fill, target)


def windows(data: Buffer, offsets: Buffer, size: int, start: int, fill: np.ndarray) -> Buffer:
    """Return a window of `size` items for each item, in shape ``(items, size, *item_shape)``.

    Entry ``j`` of the window for item ``t`` is ``row[t + start + j]``, or `fill` if that index is
    outside the row. ``abs(start)`` must not exceed ``HUGE``.
    """
    launch = launcher("windows", data, data.size * size + offsets.size, size, start)
    return launch(data, offsets, size, start, fill)


def pad(data: Buffer, offsets: Buffer, grid: Grid, fill: np.ndarray, cut: Cut = UNCUT) -> Buffer:
    """Copy the rows into an array of shape ``(*grid.shape, *item_shape)``, padded with `fill`.

    `cut` truncates the rows first. After that, no row may be longer than ``grid.width``.
    """
    elements = _elements(grid.rows * grid.width, data) + grid.rows
    return launcher("pad", data, elements, grid.time_major)(data, offsets, grid, fill, cut)


def mask(rows: Packed[Buffer], grid: Grid, cut: Cut = UNCUT) -> Buffer:
    """Return a bool array of shape ``grid.shape`` that is true where `pad` puts an item."""
    launch = launcher("mask", rows.offsets, grid.rows * (grid.width + 1), grid.time_major)
    return launch(rows, grid, cut)


def unpad(padded: Buffer, grid: Grid, rows: Packed[Buffer]) -> Buffer:
    """Undo `pad`: return the items of `padded` without the padding. `rows` gives the lengths."""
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
    """Repeat ``values[r]`` once for each item of row ``r``."""
    elements = _elements(rows.total, values) + rows.offsets.size
    return launcher("spread", values, elements)(values, rows)


def gather(data: Buffer, indices: Buffer, distinct: bool = False) -> Buffer:
    """Return ``data[indices]``, for 1-D indices from 0 to ``len(data) - 1``.

    `distinct` promises that no index repeats, which makes the gradient faster to compute.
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
    """Move each row's items within its slot of `padded`, and return an array of the same shape.

    The grid's rows are split into equal groups, one for each entry of `moves`. `offsets` gives the
    row lengths of one group, and all groups share them. The moves are:

    * ``"stay"`` keeps the items at the start of the slot, and zeroes the padding.
    * ``"to_end"`` moves the items from the start of the slot to its end, and zeroes the padding.
    * ``"to_start"`` moves the items from the end of the slot to its start, and zeroes the padding.
    * ``"reverse"`` reverses the items at the start of the slot, and keeps the padding.

    ``grid.at_end`` must be false. With several moves, the grid must be time-major.
    """
    elements = padded.size + grid.rows
    launch = launcher("realign", items_of(padded, 2), elements, grid.time_major, tuple(moves))
    return launch(padded, grid, offsets, moves)


def end_steps(padded: Buffer, offsets: Buffer, lasts: Sequence[bool]) -> Buffer:
    """Return the first or last item of each padded row, or zero for an empty row.

    `padded` has shape ``(width, groups, rows, *item_shape)``, where a group is, for example, one
    direction of an RNN. Group ``g`` gives its last items if ``lasts[g]``, and otherwise its first.
    The result has shape ``(groups, rows, *item_shape)``.
    """
    return launcher("end_steps", items_of(padded, 3), 0)(padded, offsets, lasts)
