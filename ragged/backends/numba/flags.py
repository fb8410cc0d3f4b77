"""Counting flags, and keeping what they mark. Any byte but 0 is true."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from ...basics.dtypes import BOOL, INT64, DType, is_time, widened
from ...basics.layouts import HUGE, Plan, item_bytes
from .. import threads
from ..host_memory import empty, empty_items
from ..numpy import elementwise
from ..numpy.runs import running_total
from .compiling import Compiled, Kernel, inlined
from .runs import copy_item
from .schedule import ROW_COST, write_shares
from .simd.arithmetic import add, bits, unequal
from .simd.memory import count_bits, items_at, lane_of, load, lowest_bit, prefetch_beyond, store
from .simd.vectors import LANES, append, converted, ramp, read, repeated

_BYTE, _FALSE = np.dtype(np.uint8), np.uint8(0)
_BLOCK = 1 << 10  # words of 64 flags
_CACHED = 1 << 14  # flags


@inlined
def _bits_of_a_few(flags: int, start: int, stop: int) -> int:
    word = 0
    for i in range(start, stop):
        word |= int(items_at(flags, _BYTE)[i] != 0) << i - start
    return word


def _counted(flags: np.ndarray, offsets: np.ndarray, running: bool) -> tuple[np.ndarray, int, int]:
    """Each row's count, or their `running` total; and the least and greatest count.

    The flags are packed into words, each beside the count before it. Then a row of any length takes
    the same few steps.
    """
    pack, count, rows = _pack(), _count(running), len(offsets) - 1
    words, out = empty((len(flags) // 64 + 1, 2), INT64), empty((rows + running,), INT64)
    totals, found = np.empty(len(words) // _BLOCK + 1, INT64), []
    threads.run_kernel(
        lambda part: pack(words, totals, flags, len(flags), part.start, part.stop),
        threads.slices(len(totals), len(flags)),
    )
    given = out, words, running_total(totals), offsets
    threads.run_kernel(
        lambda part: found.append(count(*given, part.start, part.stop)),
        threads.slices(rows, ROW_COST * rows),
    )
    return out, min(least for least, _ in found), max(greatest for _, greatest in found)


def count_flags(flags: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return _counted(flags.reshape(-1), offsets, False)[0].reshape(-1, *flags.shape[1:])


def plan_flags(flags: np.ndarray, offsets: np.ndarray) -> Any:
    if not len(flags):
        return NotImplemented
    kept, least, greatest = _counted(flags, offsets, True)
    kept[0] = 0
    return Plan(kept, kept, lambda: (kept.item(-1), least, greatest))


@Kernel
def _pack() -> Compiled:
    def pack(words: int, totals: int, flags: int, count: int, first: int, last: int) -> None:
        falses = repeated(_FALSE, 64)
        for block in range(first, last):
            total = 0
            for i in range(block * _BLOCK, min((block + 1) * _BLOCK, count // 64 + 1)):
                if 64 * i + 64 <= count:
                    word = bits(unequal(read(items_at(flags, _BYTE), 64 * i, 64, falses), falses))
                else:
                    word = _bits_of_a_few(flags, 64 * i, count)
                prefetch_beyond(flags + 64 * i)
                store(words, 2 * i, word)
                store(words, 2 * i + 1, total)
                total += count_bits(word)
            store(totals, block, total)

    return pack


@inlined
def _set_before(words: int, blocks: int, at: int) -> int:
    own = count_bits(load(words, 2 * (at >> 6)) & (1 << (at & 63)) - 1)
    return load(blocks, (at >> 6) // _BLOCK) + load(words, 2 * (at >> 6) + 1) + own


@Kernel
def _count(running: bool) -> Compiled:
    def count(
        out: int, words: int, blocks: int, offsets: int, first: int, last: int
    ) -> tuple[int, int]:
        before, least, greatest = _set_before(words, blocks, load(offsets, first)), HUGE, 0
        for row in range(first, last):
            through = _set_before(words, blocks, load(offsets, row + 1))
            store(out, row + running, through if running else through - before)
            least, greatest = min(least, through - before), max(greatest, through - before)
            before = through
        return least, greatest

    return count


def compress(data: np.ndarray, flags: np.ndarray, count: int) -> np.ndarray:
    out, item = empty_items(count, data), item_bytes(data)
    if out.nbytes:
        _keep_in_shares(_keep(lane_of(item), False), out, data, item, flags)
    return out


def nonzero(flags: np.ndarray, count: int | None) -> np.ndarray:
    keep = _keep(8, True)
    out = empty((int(np.count_nonzero(flags)) if count is None else count,), INT64)
    _keep_in_shares(keep, out, 0, 8, flags)
    return out


def _keep_in_shares(keep: Compiled, out: np.ndarray, data: Any, item: int, flags: Any) -> None:
    parts = threads.slices(len(flags), len(flags) * item)
    bounds = [0, *accumulate(np.count_nonzero(flags[part]) for part in parts[:-1]), len(out)]
    threads.run_kernel(
        lambda i: keep(out, data, item, flags, parts[i].start, parts[i].stop, *bounds[i : i + 2]),
        range(len(parts)),
    )


@Kernel
def _keep(lane: int, indices: bool) -> Compiled:
    """Small items go eight at a time, so that no branch depends on a flag."""
    word = np.dtype(f"i{lane or 1}")
    zero = word.type(0)

    def keep(
        out: int, data: int, item: int, flags: int, first: int, last: int, found: int, most: int
    ) -> None:
        item, falses, zeros = lane or item, repeated(_FALSE, LANES), repeated(zero, LANES)
        for i in range(first, last, LANES):
            if i + LANES <= last:
                kept = bits(unequal(read(items_at(flags, _BYTE), i, LANES, falses), falses))
            else:
                kept = _bits_of_a_few(flags, i, last)
            if lane and (found + LANES <= most) & (i + LANES <= last):
                if indices:
                    values = add(converted(ramp(zeros), zero), i)
                else:
                    prefetch_beyond(data + i * item)
                    values = read(items_at(data, word), i, LANES, zeros)
                found = append(items_at(out, word), found, values, kept)
                continue
            while (kept != 0) & (found < most):
                if indices:
                    store(out, found, i + lowest_bit(kept))
                else:
                    copy_item(out + found * item, data + (i + lowest_bit(kept)) * item, item, lane)
                found, kept = found + 1, kept & kept - 1

    return keep


def where(flags: Any, x: Any, y: Any) -> np.ndarray:
    """``numpy.where``. The kernel takes arrays of the flags' shape, and scalars, of one dtype."""
    operands = flags, x, y
    plain = all(type(z) is np.ndarray and z.flags.c_contiguous and z.size for z in operands)
    plain = plain and flags.dtype == BOOL and x.dtype == y.dtype and x.dtype.kind in "biuf"
    if not plain or not lane_of(x.itemsize) or {x.shape, y.shape} - {(), flags.shape}:
        return elementwise.apply(np.where, operands, {})
    choose, out = _choose(x.itemsize, x.ndim > 0, y.ndim > 0), empty(flags.shape, x.dtype)
    parts = threads.slices(out.size, out.nbytes)
    threads.run_kernel(lambda part: choose(out, *operands, part.start, part.stop), parts)
    return out


@Kernel
def _choose(lane: int, x_varies: bool, y_varies: bool) -> Compiled:
    word = np.dtype(f"i{lane}")

    def choose(out: int, flags: int, x: int, y: int, first: int, last: int) -> None:
        to, xs, ys = items_at(out, word), items_at(x, word), items_at(y, word)
        a, b = xs[0], ys[0]
        for i in range(first, last):
            a, b = xs[i] if x_varies else a, ys[i] if y_varies else b
            to[i] = a if items_at(flags, _BYTE)[i] else b

    return choose


def run_starts(data: np.ndarray, offsets: np.ndarray) -> Any:
    if data.ndim > 1 or not len(data) or data.dtype.kind in "SUb":
        return NotImplemented
    keys = data.view(INT64) if is_time(data.dtype) else data.astype(widened(data.dtype), copy=False)
    out, size = empty(data.shape, BOOL), keys.itemsize
    mark = _mark(keys.dtype if keys.dtype.kind == "f" else np.dtype(f"i{size}"))
    write_shares(mark, (out, keys, offsets), offsets.item, len(offsets) - 1, size, keys.nbytes)
    return out


@Kernel
def _mark(dtype: DType) -> Compiled:
    """Compare many rows at once, then set the flag of each one's first item."""
    size = dtype.itemsize

    def mark(out: int, data: int, offsets: int, row: int, last: int, begin: int, end: int) -> None:
        for low in range(begin // size, end // size, _CACHED):
            high, start = min(low + _CACHED, end // size), max(low, 1)
            to, items = items_at(out + start, _BYTE), items_at(data + (start - 1) * size, dtype)
            for i in range(high - start):
                x, y = items[i], items[i + 1]
                to[i] = (x != y) & ((x == x) | (y == y))
            while row < last and load(offsets, row) < high:
                if load(offsets, row) >= low:
                    items_at(out, _BYTE)[load(offsets, row)] = 1
                row += 1

    return mark
