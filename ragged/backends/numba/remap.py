"""`remap` and `gather` in Numba."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import host_memory, threads
from ..rows import HUGE, KEEP, START, First, Rows, grid, item_bytes
from .raw import (
    VECTOR,
    address,
    copy_item,
    copy_run,
    flip_run,
    inlined,
    is_lane,
    kernel,
    load,
    repeat_run,
)

ROW_COST = 32  # a row takes about as long as this many bytes
_BATCH = 256  # rows located at a time, by loops simple enough to vectorise
_COLUMN_BYTES = 256  # of one time step, written before moving to the next


class _Job(NamedTuple):
    """`remap`'s arguments as integers. Arrays are addresses, and 0 if absent."""

    rows: int
    item: int
    out: int
    out_offsets: int
    out_width: int
    out_stride: int
    data: int
    data_end: int
    offsets: int
    width: int
    pitch: int  # negative if there is none
    stride: int
    origin: int
    starts: int
    limit: int
    at_end: int
    picks: int
    first_lengths: int
    first_constant: int
    first_per_row: int
    step: int
    fill: int
    fill_size: int
    keep: int


def gather(data: np.ndarray, indices: np.ndarray) -> np.ndarray:
    count = len(indices)
    out: np.ndarray = host_memory.empty((count, *data.shape[1:]), data.dtype)
    remap(grid(out, count, 1), Rows(data, count, starts=indices), START, 1, None)
    return out


def remap(out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None) -> None:
    if not out.data.nbytes:
        return
    item, fill = item_bytes(out.data), None
    if rest is not None and rest is not KEEP:
        whole = np.broadcast_to(rest, out.data.shape[1:]) if rest.ndim else rest
        fill = np.ascontiguousarray(whole)
    job = _Job(
        out.count, item,
        address(out.data) + out.origin * item, address(out.offsets), out.width, out.stride,
        address(source.data), address(source.data) + source.data.nbytes, address(source.offsets),
        source.width, -1 if source.pitch is None else source.pitch, source.stride, source.origin,
        address(source.starts), source.limit, int(source.at_end), address(source.picks),
        first.lengths, first.constant, address(first.per_row), step,
        address(fill), 0 if fill is None else fill.nbytes, int(rest is KEEP),
    )  # fmt: skip
    by_columns = out.pitch == 1  # time-major, or one item a row
    write = _write_columns if by_columns else _write_rows
    shares = threads.shares(out.data.nbytes + ROW_COST * out.count)
    # The tuple keeps the buffers alive should an interrupt unwind the caller.
    threads.run(lambda share: (write(job, share, shares), out, source, first, fill), range(shares))


@kernel
def _locate(job: _Job, low: int, count: int, table: np.ndarray) -> None:
    """For each row: the address that output item 0 reads, and the output items in range."""
    sources, begins, ends = table[0], table[1], table[2]
    lengths = ends
    if job.starts:
        for i in range(count):
            sources[i], lengths[i] = load(job.starts, low + i), HUGE
    elif job.picks:
        for i in range(count):
            row = load(job.picks, low + i)
            sources[i] = load(job.offsets, row)
            lengths[i] = load(job.offsets, row + 1) - sources[i]
    elif job.offsets:
        for i in range(count):
            sources[i] = load(job.offsets, low + i)
            lengths[i] = load(job.offsets, low + i + 1) - sources[i]
    else:
        lengths[:count] = job.width
    if job.pitch >= 0:
        for i in range(count):
            sources[i] = job.origin + (low + i) * job.pitch
    if job.limit != HUGE or job.at_end:
        for i in range(count):
            room = job.width if job.pitch >= 0 else lengths[i]
            lengths[i] = min(lengths[i], job.limit)
            sources[i] += job.at_end * (room - lengths[i]) * job.stride
    for i in range(count):
        begins[i] = job.first_constant + (lengths[i] if job.first_lengths else 0)
    if job.first_per_row:
        for i in range(count):
            begins[i] += load(job.first_per_row, low + i)
    for i in range(count):
        first, length = begins[i], lengths[i]
        sources[i] = job.data + (sources[i] + first * job.stride) * job.item
        begins[i] = -first if job.step > 0 else first + 1 - length
        ends[i] = begins[i] + length


@inlined
def _out_start(job: _Job, row: int) -> int:
    return load(job.out_offsets, row) if job.out_offsets else row * job.out_width


@kernel
def _share_start(job: _Job, share: int, shares: int) -> tuple[int, int]:
    """The row and the output item where a share of the work begins."""
    total = _out_start(job, job.rows)
    if share == shares:
        return job.rows - 1, total
    goal = (total * job.item + job.rows * ROW_COST) // shares * share
    low, high = 0, job.rows - 1
    while low < high:
        middle = (low + high + 1) // 2
        if _out_start(job, middle) * job.item + middle * ROW_COST <= goal:
            low = middle
        else:
            high = middle - 1
    return low, min((goal - low * ROW_COST) // job.item, _out_start(job, low + 1))


@inlined
def _write_rest(job: _Job, to: int, size: int, end: int) -> None:
    if job.keep:
        copy_run(to, job.data + to - job.out, size, end, job.data_end)
    else:
        repeat_run(to, job.fill, size, job.fill_size, end)


@inlined
def _write_run(job: _Job, to: int, source: int, count: int, end: int) -> None:
    item, direction = job.item, job.step * job.stride
    size = count * item
    if direction == 1:
        copy_run(to, source, size, end, job.data_end)
    elif direction == 0:
        repeat_run(to, source, size, item, end)
    elif (
        direction == -1
        and is_lane(item)
        and size + VECTOR <= min(end - to, source + item - job.data)
    ):
        flip_run(to, source + item, size, item)
    elif is_lane(item):
        for t in range(count):
            copy_item(to + t * item, source + t * direction * item, item)
    else:
        for t in range(count):
            copy_run(to + t * item, source + t * direction * item, item, end, job.data_end)


@kernel
def _write_rows(job: _Job, share: int, shares: int) -> None:
    first_row, begin = _share_start(job, share, shares)
    last_row, stop = _share_start(job, share + 1, shares)
    item, jump = job.item, job.step * job.stride * job.item
    end = job.out + stop * item
    table = np.empty((3, _BATCH), np.int64)
    for low in range(first_row, last_row + 1, _BATCH):
        count = min(_BATCH, last_row + 1 - low)
        _locate(job, low, count, table)
        for i in range(count):
            start = _out_start(job, low + i)
            left, right = max(start, begin), min(_out_start(job, low + i + 1), stop)
            if job.fill or job.keep:
                copied = min(max(start + table[1, i], left), right)
                copied_to = min(max(start + table[2, i], copied), right)
                if copied > left:
                    _write_rest(job, job.out + left * item, (copied - left) * item, end)
            else:
                copied, copied_to = left, right
            # A row with nothing to copy has no valid address, and a vector is read regardless.
            source = table[0, i] + (copied - start) * jump if copied_to > copied else job.data
            if copied_to > copied or jump:
                _write_run(job, job.out + copied * item, source, copied_to - copied, end)
            if job.fill or job.keep:
                _write_rest(job, job.out + copied_to * item, (right - copied_to) * item, end)


@kernel
def _write_columns(job: _Job, share: int, shares: int) -> None:
    item, jump = job.item, job.step * job.stride * job.item
    first_row, last_row, first_step, last_step = 0, job.rows, 0, job.out_width
    if job.rows >= job.out_width:
        first_row, last_row = job.rows * share // shares, job.rows * (share + 1) // shares
    else:
        first_step, last_step = last_step * share // shares, last_step * (share + 1) // shares
    batch = _BATCH if job.out_width <= 32 else max(4, _COLUMN_BYTES // item)
    table = np.empty((3, _BATCH), np.int64)
    for low in range(first_row, last_row, batch):
        count = min(batch, last_row - low)
        _locate(job, low, count, table)
        for t in range(first_step, last_step):
            to = job.out + (t * job.out_stride + low) * item
            for i in range(count):
                inside = (table[1, i] <= t) & (t < table[2, i])
                if job.fill_size in (0, item):
                    rest = job.data + to - job.out if job.keep else job.fill
                    copy_item(to, table[0, i] + t * jump if inside else rest, item)
                elif inside:
                    copy_item(to, table[0, i] + t * jump, item)
                else:
                    spill = VECTOR if i + 1 < count and item >= VECTOR else 0
                    repeat_run(to, job.fill, item, job.fill_size, to + item + spill)
                to += item
