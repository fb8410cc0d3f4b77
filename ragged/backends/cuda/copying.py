"""The copying primitives on the GPU. Each describes its source and output rows to `remap`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ...basics.layouts import Cut, Grid, Move, Packed, Spans
from .array import DeviceArray
from .numbering import row_ids
from .remap import LAST, START, Output, remap


def _merge_axes(dense: DeviceArray, axes: int = 2) -> DeviceArray:
    """A view with the first `axes` axes merged into one."""
    return dense._view(0, (prod(dense.shape[:axes]), *dense.shape[axes:]))


def reverse(data: DeviceArray, offsets: DeviceArray) -> DeviceArray:
    out = data._new(data.shape)
    remap(out, "packed", offsets.size - 1, data, "OWN", out_offsets=offsets, first=LAST, step=-1)
    return out


def shift(
    data: DeviceArray, offsets: DeviceArray, by: DeviceArray | int, fill: np.ndarray,
    target: Packed[DeviceArray] | None,
) -> DeviceArray:  # fmt: skip
    rows = offsets.size - 1
    first, per_row = ((0, by), None) if isinstance(by, int) else (START, by)
    if target is None:
        out = data._new(data.shape)
        remap(
            out, "packed", rows, data, "OWN", out_offsets=offsets,
            first=first, first_per_row=per_row, rest=fill,
        )  # fmt: skip
    else:
        out = data._new((target.total, *data.shape[1:]))
        remap(
            out, "packed", rows, data, "PACKED", out_offsets=target.offsets, offsets=offsets,
            first=first, first_per_row=per_row, rest=fill,
        )  # fmt: skip
    return out


def windows(
    data: DeviceArray, offsets: DeviceArray, size: int, start: int, fill: np.ndarray
) -> DeviceArray:
    items = data.shape[0]
    out = data._new((items, size, *data.shape[1:]))
    remap(
        out, "batch-major", items, data, "PACKED", out_width=size,
        offsets=offsets, picks=row_ids(offsets, items), first=(0, start), rest=fill,
    )  # fmt: skip
    return out


def pad(
    data: DeviceArray, offsets: DeviceArray, grid: Grid, fill: np.ndarray, cut: Cut
) -> DeviceArray:
    out = data._new(grid.shape + data.shape[1:])
    remap(
        out, "time-major" if grid.time_major else "batch-major", grid.rows, data, "PACKED",
        out_width=grid.width, offsets=offsets, cut=cut,
        first=(1, -grid.width) if grid.at_end and grid.width > 1 else START, rest=fill,
        item_may_be_padded=True,
    )  # fmt: skip
    return out


def end_items(data: DeviceArray, offsets: DeviceArray, fill: np.ndarray, last: bool) -> DeviceArray:
    rows = offsets.size - 1
    out = data._new((rows, *data.shape[1:]))
    remap(
        out, "time-major", rows, data, "PACKED", out_width=1, offsets=offsets,
        first=LAST if last else START, rest=fill,
    )  # fmt: skip
    return out


def mask(rows: Packed[DeviceArray], grid: Grid, cut: Cut) -> DeviceArray:
    """Build the mask by padding rows of True. A stride of 0 makes every item read one value."""
    true = DeviceArray.from_host(np.array([True]), rows.offsets.device)
    out = true._new(grid.shape)
    remap(
        out, "time-major" if grid.time_major else "batch-major", grid.rows, true, "GRID",
        out_width=grid.width, offsets=rows.offsets, width=rows.total, stride=0, cut=cut,
        first=(1, -grid.width) if grid.at_end else START, rest=np.array(False),
    )  # fmt: skip
    return out


def unpad(padded: DeviceArray, grid: Grid, rows: Packed[DeviceArray]) -> DeviceArray:
    out = padded._new((rows.total, *padded.shape[2:]))
    remap(
        out, "packed", rows.offsets.size - 1, _merge_axes(padded), "GRID", out_offsets=rows.offsets,
        offsets=rows.offsets if grid.at_end else None, cut=Cut(keep_end=grid.at_end),
        width=grid.width, pitch=grid.pitch, stride=grid.stride, time_major=grid.time_major,
        item_may_be_padded=True,
    )  # fmt: skip
    return out


def copy_spans(
    data: DeviceArray, spans: Spans[DeviceArray], rows: Packed[DeviceArray]
) -> DeviceArray:
    out = data._new((rows.total, *data.shape[1:]))
    remap(
        out, "packed", rows.offsets.size - 1, data, "SPANS", out_offsets=rows.offsets,
        starts=spans.starts, stride=spans.stride,
    )  # fmt: skip
    return out


def spread(values: DeviceArray, rows: Packed[DeviceArray]) -> DeviceArray:
    """Repeat each value along its row, by reading it with a stride of 0."""
    out = values._new((rows.total, *values.shape[1:]))
    remap(
        out, "packed", rows.offsets.size - 1, values, "GRID", out_offsets=rows.offsets,
        width=rows.total, pitch=1, stride=0,
    )  # fmt: skip
    return out


def gather(data: DeviceArray, indices: DeviceArray, distinct: bool = False) -> DeviceArray:
    """Gather by treating the output as a padded array of width 1, with a row for each index."""
    out = data._new((indices.size, *data.shape[1:]))
    remap(out, "time-major", indices.size, data, "SPANS", out_width=1, starts=indices)
    return out


def realign(
    padded: DeviceArray, grid: Grid, offsets: DeviceArray, moves: Sequence[Move]
) -> DeviceArray:
    out, rows, zero = padded._new(padded.shape), offsets.size - 1, np.zeros((), padded.dtype)
    output: Output = "time-major" if grid.time_major else "batch-major"
    for group, move in enumerate(moves):
        backwards = move == "reverse"
        remap(
            _merge_axes(out)[group * rows :], output, rows,
            _merge_axes(padded)[group * rows :], "GRID",
            out_width=grid.width, out_stride=grid.stride, offsets=offsets,
            width=grid.width, pitch=grid.pitch, stride=grid.stride, time_major=grid.time_major,
            cut=Cut(keep_end=move == "to_start"),
            first=LAST if backwards else (1, -grid.width) if move == "to_end" else START,
            step=-1 if backwards else 1, rest="KEEP" if backwards else zero,
        )  # fmt: skip
    return out


def end_steps(padded: DeviceArray, offsets: DeviceArray, lasts: Sequence[bool]) -> DeviceArray:
    (width, groups, rows), zero = padded.shape[:3], np.zeros((), padded.dtype)
    out = padded._new(padded.shape[1:])
    for group, last in enumerate(lasts):
        remap(
            _merge_axes(out)[group * rows :], "time-major", rows,
            _merge_axes(padded, 3)[group * rows :], "GRID", out_width=1, offsets=offsets,
            width=width, pitch=1, stride=groups * rows, time_major=True,
            first=LAST if last else START, rest=zero,
        )  # fmt: skip
    return out
