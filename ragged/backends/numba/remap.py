"""`remap` in Numba."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numba import carray, int64

from .. import threads
from ..rows import HUGE, KEEP, LAST, First, Rows, item_bytes
from .raw import (
    AHEAD,
    LIBRARY_COPY_FROM,
    LINE,
    STREAM_FROM,
    VECTOR,
    address,
    as_int64s,
    copy_item,
    copy_run,
    fence,
    flip_run,
    inlined,
    is_lane,
    kernel,
    load,
    long_repeat,
    memcpy,
    prefetch,
    repeat_run,
    spill_pattern,
    spill_repeat,
    spill_run,
    stream_lines,
    worth_streaming,
)

ROW_COST = 32  # a row takes about as long as this many bytes
_BATCH = 256  # rows located at a time, by loops simple enough to vectorise
_ROOM = _BATCH + 8
_CACHED_BYTES = 1 << 16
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
    mirrored: int  # each row is its own reverse


def remap(out: Rows, source: Rows, first: First, step: int, rest: np.ndarray | None) -> None:
    if not out.data.nbytes:
        return
    item, fill = item_bytes(out.data), None
    if rest is not None and rest is not KEEP:
        whole = np.broadcast_to(rest, out.data.shape[1:]) if rest.ndim else rest
        fill = np.ascontiguousarray(whole)
    own_rows = source.offsets is out.offsets and source.packed and out.packed
    mirrored = own_rows and step == -1 and first is LAST
    job = _Job(
        out.count, item,
        address(out.data) + out.origin * item, address(out.offsets), out.width, out.stride,
        address(source.data), address(source.data) + source.data.nbytes, address(source.offsets),
        source.width, -1 if source.pitch is None else source.pitch, source.stride, source.origin,
        address(source.starts), source.limit, int(source.at_end), address(source.picks),
        first.lengths, first.constant, address(first.per_row), step,
        address(fill), 0 if fill is None else fill.nbytes, int(rest is KEEP), int(mirrored),
    )  # fmt: skip
    by_columns = out.pitch == 1  # time-major, or one item a row
    write = _write_columns if by_columns else _write_rows
    if (
        own_rows
        and step == 1
        and not first.lengths
        and abs(first.constant) == 1
        and job.fill_size == item
    ):
        write = _shift_by_one
    shares = threads.shares(out.data.nbytes + ROW_COST * out.count)
    # The tuple keeps the buffers alive should an interrupt unwind the caller.
    threads.run(lambda share: (write(job, share, shares), out, source, first, fill), range(shares))


@inlined
def _column(table: np.ndarray, k: int) -> np.ndarray:
    """``table[k]`` at a distance that LLVM knows, so that it can vectorise loops over several."""
    return carray(as_int64s(table.ctypes.data + 8 * k * _ROOM), _ROOM)


@kernel
def _locate(job: _Job, low: int, count: int, table: np.ndarray) -> None:
    """For each row: the address that output item 0 reads, and the output items in range."""
    sources, begins, ends = _column(table, 0), _column(table, 1), _column(table, 2)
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


@kernel
def _place(job: _Job, low: int, count: int, begin: int, stop: int, table: np.ndarray) -> bool:
    """Turn located rows into runs within items ``begin .. stop``: source, target and size.

    True if each may be read a vector past either end.
    """
    sources, targets, sizes, starts = (
        _column(table, 0),
        _column(table, 1),
        _column(table, 2),
        _column(table, 3),
    )
    item, jump = job.item, job.step * job.stride * job.item
    if job.out_offsets:
        for i in range(count + 1):
            starts[i] = load(job.out_offsets, low + i)
    else:
        for i in range(count + 1):
            starts[i] = (low + i) * job.out_width
    safe, middle = True, (job.data + job.data_end) // 2
    for i in range(count):
        left, right = max(starts[i], begin), min(starts[i + 1], stop)
        first = min(max(starts[i] + targets[i], left), right)
        items = min(max(starts[i] + sizes[i], first), right) - first
        source = sources[i] + (first - starts[i]) * jump if items else middle
        far = source + items * jump
        safe &= (min(source, far) - VECTOR >= job.data) & (
            max(source, far) + VECTOR <= job.data_end
        )
        sources[i], targets[i], sizes[i] = source, job.out + first * item, items * item
    targets[count] = job.out + min(starts[count], stop) * item
    return safe


@inlined
def _write_rest(job: _Job, to: int, size: int, end: int) -> None:
    if job.keep:
        copy_run(to, job.data + to - job.out, size, end, job.data_end)
    elif job.fill:
        long_repeat(to, job.fill, size, job.fill_size, end)


@kernel
def _write_runs(job: _Job, table: np.ndarray, count: int, end: int) -> None:
    """Any runs, and the gap after each."""
    item, direction = job.item, job.step * job.stride
    for i in range(count):
        source, to, size = table[0, i], table[1, i], table[2, i]
        if direction == 1:
            copy_run(to, source, size, end, job.data_end)
        elif direction == 0:
            if size:  # or there may be no item to read
                long_repeat(to, source, size, item, end)
        elif is_lane(item):
            done = size // VECTOR * VECTOR if direction == -1 else 0
            if done:
                flip_run(to, source + item, done, item)
            for at in range(done, size, item):
                copy_item(to + at, source + at * direction, item)
        elif (to | item) % LINE == 0 and worth_streaming(to, size, end):
            ahead = (AHEAD // item + 1) * item * direction
            for at in range(0, size, item):
                stream_lines(to + at, source + at * direction, item, ahead)
            fence(0)
        else:
            for at in range(0, size, item):
                copy_run(to + at, source + at * direction, item, end, job.data_end)
        _write_rest(job, to + size, table[1, i + 1] - to - size, end)


@inlined
def _flip_runs(table: np.ndarray, count: int, lane: int) -> None:
    for i in range(count):
        flip_run(table[1, i], table[0, i] + lane, table[2, i], lane)


@kernel
def _mirror_rows(job: _Job, low: int, count: int) -> None:
    """Straight from the offsets: locating a tiny row takes longer than reversing it."""
    item = job.item
    for row in range(low, low + count):
        start, stop = load(job.offsets, row) * item, load(job.offsets, row + 1) * item
        flip_run(job.out + start, job.data + stop, stop - start, item)


@kernel
def _write_short_runs(job: _Job, table: np.ndarray, count: int, pattern: int) -> None:
    """Runs that may spill, in loops small enough to keep everything in registers."""
    direction = job.step * job.stride
    if direction == 1 and pattern:
        for i in range(count):
            to, size = table[1, i], table[2, i]
            spill_run(to, table[0, i], size)
            spill_pattern(to + size, pattern, table[1, i + 1])
    elif direction == 1:
        # The rows are scattered, so the CPU cannot guess what comes next.
        lines = min((table[1, count] - table[1, 0]) // (LINE * count) + 1, 8)
        ahead = 32 // lines
        for i in range(count):
            for line in range(lines):
                prefetch(table[0, min(i + ahead, count - 1)] + LINE * line)
            spill_run(table[1, i], table[0, i], table[2, i])
    elif direction == 0:
        for i in range(count):
            spill_repeat(table[1, i], table[0, i], table[2, i], job.item)
    elif job.item == 4:
        _flip_runs(table, count, 4)
    elif job.item == 8:
        _flip_runs(table, count, 8)
    else:
        _flip_runs(table, count, job.item)


@kernel
def _write_rows(job: _Job, share: int, shares: int) -> None:
    first_row, begin = _share_start(job, share, shares)
    last_row, stop = _share_start(job, share + 1, shares)
    at, end = job.out + begin * job.item, job.out + stop * job.item
    table = np.empty((5, _ROOM), np.int64)
    direction, pattern = job.step * job.stride, 0
    if is_lane(job.fill_size):
        pattern = int64(table[4].ctypes.data)
        repeat_run(pattern, job.fill, VECTOR, job.fill_size, pattern + 2 * VECTOR)
    if job.fill or job.keep:
        may_spill = direction == 1 and pattern != 0
    else:
        may_spill = direction == 1 or (-1 <= direction <= 0 and is_lane(job.item))
    short = STREAM_FROM if pattern else LIBRARY_COPY_FROM  # the library has no fill for a lane
    for low in range(first_row, last_row + 1, _BATCH):
        count = min(_BATCH, last_row + 1 - low)
        if job.mirrored and is_lane(job.item) and low > first_row and at - job.out >= VECTOR:
            after = job.out + load(job.offsets, low + count) * job.item
            if after + VECTOR <= end:
                _mirror_rows(job, low, count)
                at = after
                continue
        _locate(job, low, count, table)
        safe = _place(job, low, count, begin, stop, table)
        _write_rest(job, at, table[1, 0] - at, end)
        size, at = table[1, count] - at, table[1, count]
        if may_spill and safe and at + 2 * VECTOR <= end and size < count * short:
            _write_short_runs(job, table, count, pattern)
        else:
            _write_runs(job, table, count, end)


@kernel
def _shift_by_one(job: _Job, share: int, shares: int) -> None:
    """Copy many rows at once, then fill the one item of each that came from its neighbour."""
    row, begin = _share_start(job, share, shares)
    stop, total = _share_start(job, share + 1, shares)[1], _out_start(job, job.rows)
    item, by = job.item, job.first_constant
    back = 1 if by > 0 else 0  # the item to fill is just before an offset, or at one
    while begin < stop:
        end = min(begin + _CACHED_BYTES // item + 1, stop)
        first, last = max(begin, -by), min(end, total - by)
        memcpy(job.out + first * item, job.data + (first + by) * item, (last - first) * item)
        while row <= job.rows:
            edge = load(job.offsets, row) - back
            if edge >= end:
                break
            if edge >= begin:
                copy_item(job.out + edge * item, job.fill, item)
            row += 1
        begin = end


@inlined
def _write_step(
    to: int, table: np.ndarray, count: int, t: int, jump: int, rest: int, item: int, rest_step: int
) -> None:
    for i in range(count):
        inside = -np.int64((table[1, i] <= t) & (t < table[2, i]))
        otherwise = rest + i * rest_step
        # A mask, because a branch here would be mispredicted.
        copy_item(to + i * item, otherwise + ((table[0, i] + t * jump - otherwise) & inside), item)


@kernel
def _write_columns(job: _Job, share: int, shares: int) -> None:
    item, jump = job.item, job.step * job.stride * job.item
    first_row, last_row, first_step, last_step = 0, job.rows, 0, job.out_width
    if job.rows >= job.out_width:
        first_row, last_row = job.rows * share // shares, job.rows * (share + 1) // shares
    else:
        first_step, last_step = last_step * share // shares, last_step * (share + 1) // shares
    batch = _BATCH if job.out_width <= 32 else max(4, _COLUMN_BYTES // item)
    table = np.empty((3, _ROOM), np.int64)
    for low in range(first_row, last_row, batch):
        count = min(batch, last_row - low)
        _locate(job, low, count, table)
        for t in range(first_step, last_step):
            to = job.out + (t * job.out_stride + low) * item
            rest = job.data + to - job.out if job.keep else job.fill
            if job.fill_size not in (0, item):  # a scalar fill for wide items
                for i in range(count):
                    if table[1, i] <= t < table[2, i]:
                        copy_item(to + i * item, table[0, i] + t * jump, item)
                    else:
                        repeat_run(to + i * item, rest, item, job.fill_size, to + count * item)
            elif item == 4:
                _write_step(to, table, count, t, jump, rest, 4, 4 * job.keep)
            elif item == 8:
                _write_step(to, table, count, t, jump, rest, 8, 8 * job.keep)
            else:
                _write_step(to, table, count, t, jump, rest, item, item * job.keep)
