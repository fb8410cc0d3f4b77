"""`remap` and `gather` in NumPy."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import host_memory
from ..rows import HUGE, KEEP, START, First, Rows
from . import small
from .runs import RAMP, Runs, copy_runs, opaque, row_blocks, running_total


def gather(data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    out: np.ndarray = host_memory.empty((len(indices), *data.shape[1:]), data.dtype)
    if out.size:
        data.take(indices, 0, out, "clip")
    return out


def remap(out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None) -> None:
    data = out.data
    if not data.nbytes:
        return
    if data.dtype.names:
        out, source = replace(out, data=opaque(data)), replace(source, data=opaque(source.data))
        rest = rest if rest is None or rest is KEEP else opaque(rest)
    if (
        step == 1
        and rest is not None
        and first.per_row is None
        and not first.lengths
        and _same_rows(out, source)
    ):
        _shift(out, source.data, first.constant, rest)
    elif not small.remap(out, source, first, step, rest):
        for low, high in row_blocks(out.count):
            _remap_rows(out, source, first, step, rest, low, high)


def _shift(out: Rows, source: np.ndarray, by: int, fill: np.ndarray) -> None:
    """Shift all the data with one slice copy, then fill the items that crossed into a row."""
    data, distance = out.data, min(abs(by), len(source))
    if by >= 0:
        data[: len(data) - distance] = source[distance:]
    else:
        data[distance:] = source[: len(data) - distance]
    assert out.offsets is not None
    for low, high in row_blocks(out.count):
        starts, stops = out.offsets[low:high], out.offsets[low + 1 : high + 1]
        if distance == 1:  # an empty row names its neighbour's edge, which is filled anyway
            data[stops - 1 if by > 0 else starts % len(data)] = fill
            continue
        lengths = np.minimum(stops - starts, distance)
        item = np.broadcast_to(fill, (1, *data.shape[1:]))
        edges = Runs(data, stops - lengths if by > 0 else starts)
        copy_runs(edges, Runs(item, np.zeros_like(starts), 0), lengths, running_total(lengths))


def _locate(source: Rows, low: int, high: int) -> tuple[np.ndarray, Any]:
    """Starts and lengths of rows ``low .. high``."""
    offsets = source.offsets
    if source.starts is not None:
        return source.starts[low:high], HUGE
    lengths: Any = source.width
    if source.picks is not None:
        assert offsets is not None
        picks = source.picks[low:high]
        starts = offsets[picks]
        return starts, offsets[picks + 1] - starts
    if offsets is not None:
        starts = offsets[low:high]
        lengths = offsets[low + 1 : high + 1] - starts
    room = lengths
    if source.pitch is not None:
        starts = RAMP[: high - low] * source.pitch
        if origin := source.origin + low * source.pitch:
            starts += origin
        room = source.width
    if source.limit != HUGE:
        lengths = np.minimum(lengths, source.limit)
    if source.at_end:
        starts = starts + (room - lengths) * source.stride
    return starts, lengths


def _prefill(out: Rows, source: Rows, rest: np.ndarray, low: int, high: int) -> None:
    if out.pitch is None:
        assert out.offsets is not None
        out.data[out.offsets[low] : out.offsets[high]] = rest
    elif out.stride == 1 and out.pitch == out.width:
        items = slice(low * out.width, high * out.width)
        out.data[items] = source.data[items] if rest is KEEP else rest
    else:
        shape = (out.width, out.stride, *out.data.shape[1:])
        columns = np.s_[:, out.origin + low : out.origin + high]
        kept = source.data.reshape(shape)[columns] if rest is KEEP else rest
        out.data.reshape(shape)[columns] = kept


def _remap_rows(
    out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None, low: int, high: int
) -> None:
    to, counts = _locate(out, low, high)
    starts, lengths = (to, counts) if _same_rows(out, source) else _locate(source, low, high)
    at: Any = first.constant
    if first.lengths:
        at = lengths + at
    if first.per_row is not None:
        at = at + first.per_row[low:high]
    if rest is not None:
        _prefill(out, source, rest, low, high)
        begin, end = (-at, lengths - at) if step == 1 else (at + 1 - lengths, at + 1)
        begin = np.minimum(np.maximum(begin, 0), counts)
        counts = np.maximum(np.minimum(end, counts), begin) - begin
        to, at = to + begin * out.stride, at + begin * step
    if first is not START:
        starts = starts + (at if source.stride == 1 else at * source.stride)
    if rest is None and out.offsets is not None:
        offsets = out.offsets[low : high + 1]
        target = Runs(out.data, int(offsets[0]))
        offsets = offsets - offsets[0] if low else offsets
    else:
        counts = np.broadcast_to(counts, high - low) if np.ndim(counts) == 0 else counts
        offsets, target = running_total(counts), Runs(out.data, to, out.stride)
    copy_runs(target, Runs(source.data, starts, step * source.stride), counts, offsets)


def _same_rows(out: Rows, source: Rows) -> bool:
    return source.offsets is out.offsets and source.packed and out.packed
