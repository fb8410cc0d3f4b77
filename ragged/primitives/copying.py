"""The primitives that only move items. They take any fixed-size dtype, and keep every byte."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ..basics.layouts import UNCUT, Cut, Grid, Move, Packed, Part, Spans, items_in, rows_in
from .dispatch import Buffer, run


def _elements(items: int, like: Buffer) -> int:
    return items * (prod(like.shape[1:]) or 1)


def reverse(data: Buffer, offsets: Buffer) -> Buffer:
    """Each row backwards."""
    return run("reverse", data.device, data.size + offsets.size, data, offsets)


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
    work = (data.size if target is None else _elements(target.total, data)) + offsets.size
    return run("shift", data.device, work, data, offsets, by, fill, target)


def windows(data: Buffer, offsets: Buffer, size: int, start: int, fill: np.ndarray) -> Buffer:
    """``[items, size, *item]``: item ``t`` becomes ``row[t + start + j]`` or `fill`, for each j.

    `start` is at most ``HUGE`` in size.
    """
    work = data.size * size + offsets.size
    return run("windows", data.device, work, data, offsets, size, start, fill)


def pad(data: Buffer, offsets: Buffer, grid: Grid, fill: np.ndarray, cut: Cut = UNCUT) -> Buffer:
    """``[*grid.shape, *item]``: each row in its slot, which it must fit after the `cut`."""
    work = _elements(grid.rows * grid.width, data) + grid.rows
    return run("pad", data.device, work, data, offsets, grid, fill, cut)


def mask(rows: Packed[Buffer], grid: Grid, cut: Cut = UNCUT) -> Buffer:
    """Bools of ``grid.shape``, true where `pad` puts an item."""
    return run("mask", rows.offsets.device, grid.rows * (grid.width + 1), rows, grid, cut)


def unpad(padded: Buffer, grid: Grid, rows: Packed[Buffer]) -> Buffer:
    """The items of `rows`, from their slots in ``padded[*grid.shape, *item]``."""
    work = rows.total * prod(padded.shape[2:]) + grid.rows
    return run("unpad", padded.device, work, padded, grid, rows)


def copy_spans(data: Buffer, spans: Spans[Buffer], rows: Packed[Buffer]) -> Buffer:
    """`spans`, as long as `rows`, back to back. The stride is not 0.

    An empty span may start anywhere from -1 to ``len(data)``.
    """
    work = _elements(rows.total, data) + rows.offsets.size
    return run("copy_spans", data.device, work, data, spans, rows)


def spread(values: Buffer, rows: Packed[Buffer]) -> Buffer:
    """``values[r]`` for each item of row ``r``."""
    return run(
        "spread", values.device, _elements(rows.total, values) + rows.offsets.size, values, rows
    )


def gather(data: Buffer, indices: Buffer, distinct: bool = False) -> Buffer:
    """``data[indices]``, for 1-D indices from 0 to ``len(data) - 1``.

    Knowing that they are `distinct` makes a gradient quicker.
    """
    work = indices.size if data.ndim == 1 else _elements(indices.size, data)
    return run("gather", data.device, work, data, indices, distinct)


def scatter(values: Buffer, indices: Buffer, count: int) -> Buffer:
    """`count` items of zero bytes, with `values` at those of the distinct `indices` in range."""
    return run("scatter", values.device, values.size + count, values, indices, count)


def interleave(parts: Sequence[Part[Buffer]]) -> tuple[Buffer, Buffer]:
    """The items and offsets of ``parts[0][r] + parts[1][r] + ...``, for one or more like parts."""
    work = rows_in(parts[0][1])
    for data, layout in parts:
        work += _elements(items_in(layout), data)
    return run("interleave", parts[0][0].device, work, parts)


def join(buffers: Sequence[Buffer]) -> Buffer:
    """One or more buffers of like items, end to end."""
    return run("join", buffers[0].device, 0, buffers)


def realign(padded: Buffer, grid: Grid, offsets: Buffer, moves: Sequence[Move]) -> Buffer:
    """``padded[*grid.shape, *item]`` with each row moved within its slot.

    The grid's rows form one equal group for each move, and every group has the lengths of
    `offsets`. With several moves the grid is time-major; it is never `at_end`. A row is read from
    the start of its slot, or for ``"to_start"`` from the end. ``"reverse"`` leaves the padding as
    it is, and the other moves make it zero.
    """
    return run("realign", padded.device, padded.size + grid.rows, padded, grid, offsets, moves)


def end_steps(padded: Buffer, offsets: Buffer, lasts: Sequence[bool]) -> Buffer:
    """``[groups, rows, *item]`` from ``padded[width, groups, rows, *item]``.

    It holds each row's last item in the groups that `lasts` marks, its first in the others, and
    zero for an empty row.
    """
    return run("end_steps", padded.device, 0, padded, offsets, lasts)
