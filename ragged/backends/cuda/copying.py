"""The copying primitives on the device, each as a `remap`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ...basics.layouts import UNCUT, Cut, Grid, Move, Packed, Spans
from .array import DeviceArray
from .numbering import row_ids
from .remap import LAST, START, First, Source, remap


def _flat(dense: DeviceArray, axes: int = 2) -> DeviceArray:
    return dense._view(0, (prod(dense.shape[:axes]), *dense.shape[axes:]))


def _packed(rows: Packed[DeviceArray], source: Source) -> DeviceArray:
    out = source.data._new((rows.total, *source.data.shape[1:]))
    remap(out, rows, source)
    return out


def reverse(data: DeviceArray, offsets: DeviceArray) -> DeviceArray:
    out = data._new(data.shape)
    remap(out, Packed(offsets, len(data)), Source("OWN", data), LAST, -1)
    return out


def shift(
    data: DeviceArray, offsets: DeviceArray, by: DeviceArray | int, fill: np.ndarray,
    target: Packed[DeviceArray] | None,
) -> DeviceArray:  # fmt: skip
    source = Source("OWN", data) if target is None else Source("PACKED", data, offsets)
    target = target or Packed(offsets, len(data))
    out = data._new((target.total, *data.shape[1:]))
    remap(out, target, source, First(0, by) if isinstance(by, int) else First(per_row=by), 1, fill)
    return out


def windows(
    data: DeviceArray, offsets: DeviceArray, size: int, start: int, fill: np.ndarray
) -> DeviceArray:
    out = data._new((len(data), size, *data.shape[1:]))
    if out.nbytes:
        source = Source("PACKED", data, offsets, picks=row_ids(offsets, len(data)))
        remap(_flat(out), Grid(len(data), size), source, First(0, start), 1, fill)
    return out


def _pad(source: Source, grid: Grid, fill: np.ndarray) -> DeviceArray:
    out, first = source.data._new(grid.shape + source.data.shape[1:]), START
    if grid.width == 1 and source.cut.limit:  # the slot cuts the row, for less work
        first, source.cut = LAST if source.cut.keep_end else START, UNCUT
    elif grid.at_end:
        first = First(1, -grid.width)
    remap(_flat(out), grid, source, first, 1, fill)
    return out


def pad(
    data: DeviceArray, offsets: DeviceArray, grid: Grid, fill: np.ndarray, cut: Cut
) -> DeviceArray:
    return _pad(Source("PACKED", data, offsets, cut=cut), grid, fill)


def mask(rows: Packed[DeviceArray], grid: Grid, cut: Cut) -> DeviceArray:
    true = DeviceArray.from_host(np.array([True]), rows.offsets.device)
    source = Source("GRID", true, rows.offsets, width=rows.total, stride=0, cut=cut)
    return _pad(source, grid, np.array(False))


def _slots(padded: DeviceArray, grid: Grid, offsets: DeviceArray | None) -> Source:
    cut = Cut(keep_end=grid.at_end)
    return Source(
        "GRID", padded, offsets, width=grid.width, pitch=grid.pitch, stride=grid.stride, cut=cut
    )


def unpad(padded: DeviceArray, grid: Grid, rows: Packed[DeviceArray]) -> DeviceArray:
    return _packed(rows, _slots(_flat(padded), grid, rows.offsets if grid.at_end else None))


def copy_spans(
    data: DeviceArray, spans: Spans[DeviceArray], rows: Packed[DeviceArray]
) -> DeviceArray:
    return _packed(rows, Source("SPANS", data, starts=spans.starts, stride=spans.stride))


def spread(values: DeviceArray, rows: Packed[DeviceArray]) -> DeviceArray:
    return _packed(rows, Source("GRID", values, width=rows.total, pitch=1, stride=0))


def gather(data: DeviceArray, indices: DeviceArray, distinct: bool = False) -> DeviceArray:
    out = data._new((len(indices), *data.shape[1:]))
    remap(out, Grid(len(indices), 1), Source("SPANS", data, starts=indices))
    return out


def realign(
    padded: DeviceArray, grid: Grid, offsets: DeviceArray, moves: Sequence[Move]
) -> DeviceArray:
    out, rows, zero = padded._new(padded.shape), len(offsets) - 1, np.zeros((), padded.dtype)
    own = grid._replace(rows=rows)
    for group, move in enumerate(moves):
        to, items = _flat(out)[group * rows :], _flat(padded)[group * rows :]
        source = _slots(items, grid._replace(at_end=move == "to_start"), offsets)
        if move == "reverse":
            remap(to, own, source, LAST, -1, "KEEP", grid.stride)
        else:
            first = First(1, -grid.width) if move == "to_end" else START
            remap(to, own, source, first, 1, zero, grid.stride)
    return out


def end_steps(padded: DeviceArray, offsets: DeviceArray, lasts: Sequence[bool]) -> DeviceArray:
    (width, groups, rows), zero = padded.shape[:3], np.zeros((), padded.dtype)
    out, grid = padded._new(padded.shape[1:]), Grid(groups * rows, width, time_major=True)
    for group, last in enumerate(lasts):
        source = _slots(_flat(padded, 3)[group * rows :], grid, offsets)
        remap(_flat(out)[group * rows :], Grid(rows, 1), source, LAST if last else START, 1, zero)
    return out
