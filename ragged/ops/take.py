"""Copying rows, spans and items at any depth. Everything that selects ends here."""

from __future__ import annotations

import numpy as np

from ..backends import CPU, DeviceArray, arange, backend_for, host_memory, transfer
from ..backends.rows import START, Buffer, First, Rows
from .level import Level
from .nested import Nested


def remap(
    out: Rows, source: Rows, first: First = START, step: int = 1, rest: Buffer | None = None
) -> None:
    backend_for(out.data, out.data.size + out.count).remap(out, source, first, step, rest)


def empty_items(count: int, like: Buffer) -> Buffer:
    """As `backends.empty`, whose call would slow small batches."""
    if type(like) is DeviceArray:
        return DeviceArray.empty((count, *like.shape[1:]), like.dtype, like.device)
    if like.ndim == 1 and count * like.itemsize < host_memory.SMALLEST_POOLED:
        return np.empty(count, like.dtype)
    return host_memory.empty((count, *like.shape[1:]), like.dtype)


def gather(data: Buffer, indices: Buffer) -> Buffer:
    indices = transfer(indices, data.device)
    return backend_for(data, len(indices) * data[:1].size).gather(data, indices)


def copy_spans(data: Buffer, starts: Buffer, level: Level, stride: int = 1) -> Buffer:
    out = empty_items(level.total, data)
    spans = Rows(data, level.count, None, 0, None, stride, 0, transfer(starts, data.device))
    remap(level.rows(out), spans)
    return out


def spread(values: Buffer, level: Level) -> Buffer:
    """Give each item its row's value."""
    out = empty_items(level.total, values)
    remap(level.rows(out), Rows(values, level.count, None, level.total, 1, 0))
    return out


def span_indices(starts: Buffer, level: Level, stride: int = 1) -> Buffer:
    device = starts.device
    before = level.on(device)[:-1]
    shifts = starts - (before if stride == 1 else before * stride)
    return spread(shifts, level) + arange(level.total, device, stride)


def take_spans(x: Nested, starts: Buffer, level: Level, stride: int = 1) -> Nested:
    """Rows of `level`'s lengths, made of the rows or items of `x` from `starts` on."""
    if x.levels:
        return take_rows(x, span_indices(starts, level, stride)).under((level,))
    return Nested(copy_spans(x.data, starts, level, stride), (level,))


def plan_rows(
    x: Nested, indices: Buffer, holes: bool = False, permutation: bool = False
) -> tuple[Buffer, Level]:
    """The starts and the level of `x`'s rows at `indices`."""
    source = x.levels[0]
    device = source.planning_device(x.data.device, indices) if x.data.device != CPU else CPU
    offsets = source.on(device)
    plan = backend_for(offsets, len(indices)).plan_rows(offsets, transfer(indices, device), holes)
    return plan.starts, source.permuted(plan.offsets) if permutation else Level.of(plan)


def take_rows(x: Nested, indices: Buffer, holes: bool = False, permutation: bool = False) -> Nested:
    """Rows at indices that are known to be in range. With `holes`, -1 is an empty row.

    A `permutation` keeps every size, and so never waits for a GPU.
    """
    if not x.levels:
        return Nested(gather(x.data, indices))
    starts, level = plan_rows(x, indices, holes, permutation)
    if permutation and len(x.levels) > 1:
        return take_rows(x.inside(0), span_indices(starts, level), False, True).under((level,))
    return take_spans(x.inside(0), starts, level)


def view_rows(x: Nested, start: int, stop: int) -> Nested:
    levels = []
    for level in x.levels:
        cut, start, stop = level.cut(start, stop)
        levels.append(cut)
    return Nested(x.data[start:stop], tuple(levels))


def view_row(x: Nested, index: int) -> Nested:
    if not -x.rows <= index < x.rows:
        raise IndexError(f"Index {index} is out of range for {x.rows} rows.")
    index %= x.rows
    return view_rows(x.inside(0), *x.levels[0].bounds(index, index + 1))
