"""The commonest calls on one batch, as one kernel each: there the calls are the cost.

Results are NumPy's bit for bit, so they do not change when a process loads Numba.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import uint64

from ..dtypes import FLOAT32, FLOAT64, DType
from ..protocol import Backend
from ..rows import HUGE, First, Plan, Rows
from .interleave import append_row
from .plan import measure_rows
from .raw import (
    VECTOR,
    brief_kernel,
    copy_item,
    copy_run,
    data_of,
    flip_run,
    inlined,
    is_lane,
    load,
    repeat_run,
    store,
)
from .reduce import SUM, fold_run
from .softmax import subtract_peak
from .vectors import divide_floats, lanes, pointer, read, write

_FLOATS = {FLOAT32, FLOAT64}
_NONE = id(None)


class Small:
    """A back end that leaves every other call to `general`."""

    def __init__(self, general: Backend) -> None:
        self.general = general
        self.gather, self.nonzero = general.gather, general.nonzero
        self.plan_spans, self.plan_slices = general.plan_spans, general.plan_slices
        self.extremes, self.searchsorted = general.extremes, general.searchsorted
        self.sort, self.bincount = general.sort, general.bincount

    def remap(self, out: Rows, source: Rows, first: First, step: int, rest: Any) -> None:
        data = out.data
        if (
            out.stride != 1 or source.stride != 1 or out.origin or source.origin
            or source.limit != HUGE or source.at_end or source.picks is not None
            or first.per_row is not None
            or not (rest is None or (type(rest) is np.ndarray and not rest.ndim))
        ):  # fmt: skip
            self.general.remap(out, source, first, step, rest)
        elif size := data.nbytes:
            _remap(
                _NONE, out.count, size // len(data), id(data), id(out.offsets), out.width,
                id(source.data), source.data.nbytes, id(source.offsets), id(source.starts),
                source.width, -1 if source.pitch is None else source.pitch,
                first.lengths, first.constant, step, id(rest), data.itemsize,
            )  # fmt: skip

    def interleave(self, out: np.ndarray, out_offsets: Any, parts: Sequence[Rows]) -> None:
        size = out.nbytes
        if not size or len(parts) != 2:
            self.general.interleave(out, out_offsets, parts)
            return
        left, right = parts
        _interleave(
            _NONE, left.count, size // len(out), id(out), size, id(out_offsets),
            id(left.data), left.data.nbytes, id(left.offsets), left.width, left.pitch or 0,
            id(right.data), right.data.nbytes, id(right.offsets), right.width, right.pitch or 0,
        )  # fmt: skip

    def plan_lengths(self, lengths: np.ndarray) -> Plan:
        offsets = np.empty(len(lengths) + 1, np.int64)
        summary = _plan_lengths(id(offsets), id(lengths), len(lengths))
        return Plan(offsets, None, lambda: summary)

    def plan_rows(self, offsets: np.ndarray, indices: np.ndarray, holes: bool) -> Plan:
        count = len(indices)
        out, starts = np.empty(count + 1, np.int64), np.empty(count, np.int64)
        summary = _plan_rows(
            id(out), id(starts), id(offsets), len(offsets) - 1, id(indices), count, holes
        )
        return Plan(out, starts, lambda: summary)

    def reduce(self, op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> Any:
        # NumPy adds floats pairwise, and no other order would round as it does.
        if op != "sum" or data.ndim > 1 or dtype.kind not in "iu":
            return self.general.reduce(op, data, offsets, dtype)
        out = np.empty(len(offsets) - 1, dtype)
        _sum(out, data, id(offsets))
        return out

    def scan(
        self, op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: float
    ) -> Any:
        if op != "sum" or data.ndim > 1 or not (dtype.kind in "iu" or dtype in _FLOATS):
            return self.general.scan(op, data, offsets, dtype, discount)
        out = np.empty(len(data), dtype)
        _cumsum(out, data, id(offsets), len(offsets) - 1)
        return out

    def softmax(self, data: np.ndarray, offsets: np.ndarray, log: bool) -> Any:
        if log or data.ndim > 1 or data.dtype not in _FLOATS:
            return self.general.softmax(data, offsets, log)
        return _softmax(data, offsets)


@np.errstate(all="ignore")
def _softmax(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    rows = len(offsets) - 1
    out = np.zeros(len(data) + 1, data.dtype)  # reduceat needs an item at every offset
    _subtract_peaks(out, data, id(offsets), rows)
    np.exp(out, out)
    _divide(out, np.add.reduceat(out, offsets), id(offsets), rows)
    return out[:-1]


@inlined
def _data_or_0(array: int, none: int) -> int:
    return 0 if array == none else data_of(array)


@brief_kernel
def _remap(
    none: int, rows: int, item: int, out: int, out_offsets: int, out_width: int,
    data: int, data_size: int, offsets: int, starts: int, width: int, pitch: int,
    first_lengths: int, first_constant: int, step: int, fill: int, fill_size: int,
) -> None:  # fmt: skip
    to, data, fill = data_of(out), data_of(data), _data_or_0(fill, none)
    out_offsets = _data_or_0(out_offsets, none)
    offsets, starts = _data_or_0(offsets, none), _data_or_0(starts, none)
    to_end = to + (load(out_offsets, rows) if out_offsets else rows * out_width) * item
    for row in range(rows):
        count = load(out_offsets, row + 1) - load(out_offsets, row) if out_offsets else out_width
        start, length = 0, width
        if starts:
            start, length = load(starts, row), HUGE
        else:
            if offsets:
                start, length = load(offsets, row), load(offsets, row + 1) - load(offsets, row)
            if pitch >= 0:
                start = row * pitch
        first = first_constant + first_lengths * length
        inside = -first if step > 0 else first + 1 - length
        begin = min(max(inside, 0), count)
        end = min(max(inside + length, begin), count)
        if begin:
            repeat_run(to, fill, begin * item, fill_size, to_end)
        source, size = data + (start + first + begin * step) * item, (end - begin) * item
        to += begin * item
        if step > 0 and size:  # with nothing to copy, the source may be anywhere
            copy_run(to, source, size, to_end, data + data_size)
        elif is_lane(item) and size and size + VECTOR <= min(to_end - to, source + item - data):
            flip_run(to, source + item, size, item)
        else:
            for at in range(0, size, item):
                copy_item(to + at, source - at, item)
        if end < count:
            repeat_run(to + size, fill, (count - end) * item, fill_size, to_end)
        to += (count - begin) * item


@brief_kernel
def _interleave(
    none: int, rows: int, item: int, out: int, size: int, out_offsets: int,
    left: int, left_size: int, left_offsets: int, left_width: int, left_pitch: int,
    right: int, right_size: int, right_offsets: int, right_width: int, right_pitch: int,
) -> None:  # fmt: skip
    out, out_offsets, done = data_of(out), _data_or_0(out_offsets, none), 0
    left, right = data_of(left), data_of(right)
    parts = (
        (left, left + left_size, _data_or_0(left_offsets, none), left_width, left_pitch),
        (right, right + right_size, _data_or_0(right_offsets, none), right_width, right_pitch),
    )
    for row in range(rows + 1):
        if out_offsets:
            store(out_offsets, row, done)
        if row < rows:
            for part in parts:
                done += append_row(out + done * item, out + size, row, item, part)


@inlined
def _accumulate(offsets: int, lengths: int, rows: int) -> tuple[int, int, int]:
    """The total, shortest and longest length. `lengths` may be ``offsets[1:]``."""
    total = 0
    shortest = longest = load(lengths, 0) if rows else 0
    store(offsets, 0, 0)
    for row in range(rows):
        length = load(lengths, row)
        total, shortest, longest = total + length, min(shortest, length), max(longest, length)
        store(offsets, row + 1, total)
    return total, shortest, longest


@brief_kernel
def _plan_lengths(offsets: int, lengths: int, rows: int) -> tuple[int, int, int]:
    return _accumulate(data_of(offsets), data_of(lengths), rows)


@brief_kernel
def _plan_rows(
    out: int, starts: int, offsets: int, rows: int, indices: int, count: int, holes: bool
) -> tuple[int, int, int]:
    out = data_of(out)
    measure_rows(out + 8, data_of(starts), data_of(offsets), rows, data_of(indices), count, holes)
    return _accumulate(out, out + 8, count)


@inlined
def _bounds(offsets: int, row: int) -> tuple[int, int]:
    return load(data_of(offsets), row), load(data_of(offsets), row + 1)


@brief_kernel
def _sum(out: Any, data: Any, offsets: int) -> None:
    for row in range(len(out)):
        start, stop = _bounds(offsets, row)
        out[row] = fold_run(SUM, pointer(data), start, stop, out.dtype.type(0))


@brief_kernel
def _cumsum(out: Any, data: Any, offsets: int, rows: int) -> None:
    for row in range(rows):
        start, stop = _bounds(offsets, row)
        total = out.dtype.type(-out.dtype.type(0))  # -0.0, which alone keeps every float as it is
        for t in range(start, stop):
            total = out[uint64(t)] = total + out.dtype.type(data[uint64(t)])


@brief_kernel
def _subtract_peaks(out: Any, data: Any, offsets: int, rows: int) -> None:
    for row in range(rows):
        start, stop = _bounds(offsets, row)
        subtract_peak(pointer(out), 0, pointer(data), start, stop, data.dtype.type(-np.inf))


@brief_kernel
def _divide(out: Any, totals: Any, offsets: int, rows: int) -> None:
    items, step = pointer(out), lanes(out.dtype.type(0))
    for row in range(rows):
        (at, stop), total = _bounds(offsets, row), totals[row]
        while stop - at > step:
            write(items, at, step, divide_floats(read(items, at, step, total), total))
            at += step
        write(items, at, stop - at, divide_floats(read(items, at, stop - at, total), total))
