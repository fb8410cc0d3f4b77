"""*Composites*: functions built from the primitives, which a back end may replace with a kernel.

Each function here is the definition, and runs whenever the back end has no kernel for the call. The
optional argument of ``@composite`` extracts the options that choose between kernels.

Row ``r`` is ``data[offsets[r]:offsets[r + 1]]``, and an *item* is one entry of ``data``.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from ..basics.dtypes import BOOL, FLOAT64, INT64, NAT, DType, is_float, is_time, neutral, widened
from ..basics.layouts import HUGE, Cut, Grid, Packed, Plan
from .bags import bag_spread
from .computing import bincount, reduce, scan, search_rows
from .copying import gather, join, pad, shift, spread
from .creating import arange, full
from .devices import Buffer, transfer
from .dispatch import composite
from .elementwise import apply, cast, with_fill
from .planning import extremes, plan_lengths
from .selecting import locate, number

_TRUE = np.array(True)
_COMBINE = {"sum": np.add, "min": np.minimum, "max": np.maximum}


@composite()
def plan_flags(flags: Buffer, offsets: Buffer) -> Plan[Buffer]:
    """Return the offsets that the rows have once their unflagged items are removed.

    The result is a `Plan` whose `starts` are unspecified.
    """
    return plan_lengths(reduce("sum", flags, offsets, INT64))


@composite()
def end_items(data: Buffer, offsets: Buffer, fill: np.ndarray, last: bool) -> Buffer:
    """Return each row's first item, or its last item if `last`. An empty row gives `fill`."""
    rows = offsets.size - 1
    padded = pad(data, offsets, Grid(rows, 1, time_major=True), fill, Cut(1, last))
    return padded.reshape((rows, *data.shape[1:]))


@composite()
def ends_in_order(ids: Buffer) -> tuple[int, int]:
    """Return the first and last of one or more int64 ids that should be sorted.

    If they are not sorted, the first result is negative.
    """
    falls = apply(np.less, ids[1:], ids[:-1])
    fall = reduce("any", falls, arange(2, ids.device, falls.size), BOOL)
    # One call reads both ends and the check's result, so the host waits for a GPU only once.
    return extremes(join([ids[:1], ids[-1:], np.where(fall, -1, ids[:1])]))


@composite()
def is_permutation(indices: Buffer) -> bool:
    """Return whether the int64 `indices` hold each number in ``range(len(indices))`` once."""
    count = indices.size
    uses = bincount(np.where((indices >= 0) & (indices < count), indices, count), None, count + 1)
    return not count or extremes(uses[:count])[0] > 0


@composite()
def run_starts(data: Any, offsets: Buffer) -> Buffer:
    """Flag each item that starts its row or differs from the previous item. NaN equals NaN."""
    data = data.view(INT64) if is_time(data.dtype) else data
    x, y, count = data[1:], data[:-1], data.shape[0]
    differs = apply(np.not_equal, x, y)
    if is_float(data.dtype):
        differs = apply(np.greater, differs, apply(np.isnan, x) & apply(np.isnan, y))
    if data.ndim > 1:
        each = arange(differs.shape[0] + 1, data.device, prod(data.shape[1:]))
        differs = reduce("any", differs.reshape(differs.size), each, BOOL)
    differs = join([differs, full((min(count, 1),), _TRUE, data.device)])
    return shift(differs, offsets, -1, _TRUE)


@composite(lambda data, offsets, value: (value.dtype == BOOL and bool(value),))
def find(data: Buffer, offsets: Buffer, value: np.ndarray) -> Buffer:
    """Return the position of the first `value` in each row, or the row's length if there is none.

    The items are scalars, and `value` is a host scalar of the same dtype.
    """
    matches = data if data.dtype == BOOL and value else apply(np.equal, data, value)
    found, first = reduce("any", matches, offsets, BOOL), reduce("argmax", matches, offsets, INT64)
    return np.where(found, first, offsets[1:] - offsets[:-1])


@composite(lambda data, offsets, picks, rows, fill: (rows is None,))
def pick(
    data: Buffer, offsets: Buffer, picks: Buffer, rows: Buffer | None, fill: np.ndarray | None
) -> Any:
    """Return the items at positions `picks` within the rows. Negative positions count from the end.

    `rows` are the offsets of `picks`; None means one pick for each row. A position out of range
    makes the whole result None, unless there is a `fill` to use instead.
    """
    edges = arange(offsets.size, data.device) if rows is None else rows
    flat = locate(offsets, picks, edges)
    if fill is None:
        return None if flat.size and extremes(flat)[0] < 0 else gather(data, flat, rows is None)
    if rows is None:
        return shift(data, offsets, flat - offsets[:-1], fill, Packed(edges, flat.size))
    if not data.shape[0]:  # there is no item 0 to stand in for the positions out of range
        return shift(data, offsets, 0, fill, Packed(rows, flat.size))
    items = gather(data, np.maximum(flat, 0))
    return with_fill(flat >= 0, items, transfer(fill, data.device) if fill.ndim else fill)


@composite(lambda data, offsets, gaps, reverse: (gaps.ndim == 1, reverse))
def fill_gaps(data: Buffer, offsets: Buffer, gaps: Buffer, reverse: bool) -> Buffer:
    """Replace each item marked in `gaps` with the nearest unmarked item before it in its row.

    With `reverse`, the nearest one after it is used. If there is none, the item is unchanged.
    `gaps` has one flag for each item, or else broadcasts to the data and applies to each element
    separately.
    """
    source = data if gaps.ndim == 1 else data.reshape(data.size)
    own = arange(source.shape[0], data.device).reshape(data.shape[: gaps.ndim])
    none = HUGE if reverse else -1
    marked = apply(np.where, gaps, np.array(none), own)
    nearest = scan("min" if reverse else "max", marked, offsets, INT64, 0.0, reverse)
    sources = apply(np.where, apply(np.equal, nearest, none), own, nearest)
    return gather(source, sources.reshape(own.size)).reshape(data.shape)


@composite(lambda data, offsets, op, size, dtype: (op, size, dtype))
def rolling(data: Buffer, offsets: Buffer, op: Any, size: int, dtype: DType) -> Buffer:
    """Return the sum, mean, min or max of each item and up to ``size - 1`` before it in its row.

    Rows are cut into blocks of `size` items, so a window is a suffix of one block plus a prefix of
    the next. A backward scan reduces the suffixes, and a forward scan the prefixes. Nothing is
    subtracted, so a NaN or a huge value affects only the windows that contain it.
    """
    fold: Any = "sum" if op == "mean" else op
    # In float32, rounding could put a mean above the greatest item of its window.
    working, total = FLOAT64 if op == "mean" else widened(dtype), data.shape[0]
    values, rest = cast(data, working), neutral(fold, working)
    # Each row gets a spare block, so the number of blocks does not depend on the row lengths.
    rows = offsets.size - 1
    slots = Packed(offsets // size + arange(rows + 1, data.device), total // size + rows)
    blocks = np.minimum(number(slots, offsets[:-1], size), spread(offsets[1:], slots))
    blocks = join([blocks, offsets[-1:]])
    ends = shift(scan(fold, values, blocks, working, 0.0, True), blocks, 1, rest)
    with np.errstate(all="ignore"):
        starts = scan(fold, values, blocks, working, 0.0, False)
        result = apply(_COMBINE[fold], shift(ends, offsets, -size, rest), starts)
        if op == "mean":
            sizes = np.minimum(number(Packed(offsets, total), 0, 1), size - 1).astype(working) + 1
            result = apply(np.divide, result, sizes.reshape((total, *[1] * (data.ndim - 1))))
        return result.astype(dtype, copy=False)


@composite()
def window_sizes(keys: Any, offsets: Buffer, reach: np.ndarray) -> Buffer:
    """Count, for each key, itself and the keys before it in its sorted row that are within `reach`.

    `reach` is a host scalar. For int64 keys and times it is a uint64, and a key counts if it is at
    least ``own - reach``. For float64 keys it is a float64, and a key counts if it is greater than
    ``own - reach``, or equals ``own``.

    A key that is NaN, NaT or less than the key before it gives 0. The later results for that row
    are then unspecified, and the earlier ones are unspecified but positive.
    """
    is_valid = apply(np.equal, keys, keys)
    keys = keys.view(INT64) if is_time(keys.dtype) else keys
    is_valid = is_valid & apply(
        np.greater_equal, keys, shift(keys, offsets, -1, neutral("max", keys.dtype))
    )
    if keys.dtype == INT64:
        # The maximum keeps the difference within int64, so it is right even if `reach` wraps.
        lowest = np.maximum(keys, NAT + int(reach)) - int(reach.view(INT64))
        firsts = search_rows(keys, offsets, lowest, offsets, False)
    else:
        with np.errstate(all="ignore"):
            firsts = search_rows(keys, offsets, keys - float(reach), offsets, True)
        firsts = np.minimum(firsts, search_rows(keys, offsets, keys, offsets, False))
    earlier = number(Packed(offsets, keys.size), 0, 1) - firsts
    return np.where(is_valid, np.maximum(earlier, 0) + 1, 0)


@composite(lambda data, offsets, sizes, longest, op, dtype: (op, dtype))
def reduce_windows(
    data: Buffer, offsets: Buffer, sizes: Buffer, longest: int, op: Any, dtype: DType
) -> Buffer:
    """Return the sum, mean, min or max of each item ``i`` and the ``sizes[i] - 1`` items before it.

    Each window lies within one row, and starts no earlier than the window before it. `longest` is
    the greatest of the `sizes`.

    The items before ``i`` are covered by blocks of 1, 2, 4, ... items, one for each bit that is set
    in their number. Nothing is subtracted, so a NaN or a huge value affects only its own windows.
    """
    combine, column = _COMBINE["sum" if op == "mean" else op], (sizes.size, *[1] * (data.ndim - 1))
    result = blocks = cast(data, FLOAT64 if op == "mean" else widened(dtype))
    earlier = sizes - 1
    starts = arange(sizes.size, data.device) - earlier
    with np.errstate(all="ignore"):
        # Two passes use every kernel, so `warm_up` finds them all even if its windows are short.
        for bit in range(max((longest - 1).bit_length(), 2)):
            if half := (1 << bit) // 2:  # make blocks[i] the reduction of data[i : i + 2**bit]
                blocks = join([apply(combine, blocks[:-half], blocks[half:]), blocks[-half:]])
            covered = earlier & (1 << bit)
            longer = apply(combine, gather(blocks, starts), result)
            result = apply(np.where, (covered > 0).reshape(column), longer, result)
            starts = starts + covered
        if op == "mean":
            result = apply(np.divide, result, sizes.astype(FLOAT64).reshape(column))
        return result.astype(dtype, copy=False)


@composite(lambda data, offsets, size, weights: (size, weights is not None))
def histograms(data: Buffer, offsets: Buffer, size: int, weights: Buffer | None) -> Buffer | None:
    """Return the `bincount` of each row of integers, as an array of shape ``(rows, size)``.

    The result is None if any integer is outside ``range(size)``.
    """
    values, rows = cast(data, INT64), offsets.size - 1
    least, greatest = extremes(values) if values.size else (0, -1)
    if least < 0 or greatest >= size:
        return None
    keys = apply(np.add, number(Packed(offsets, values.size), size, 0), values)
    return bincount(keys, weights, rows * size).reshape((rows, size))


@composite(lambda data, offsets, longest, dtype: (dtype,))
def sum_across(data: Buffer, offsets: Buffer, longest: int, dtype: DType) -> Buffer:
    """Return `longest` sums, where sum ``t`` adds up item ``t`` of every row that has one.

    Integer sums must be below 2**53, because they are computed in float64.
    """
    positions = number(Packed(offsets, data.shape[0]), 0, 1)
    sums = bag_spread(cast(data, FLOAT64), None, positions, None, longest)
    with np.errstate(over="ignore"):
        return sums.astype(dtype, copy=False)


@composite()
def interpolate(three: Buffer, offsets: Buffer, q: float) -> Buffer:
    """Return each row's quantile `q`, by interpolating between the two items around it.

    `three` comes from `ranked`. For each sorted row, it holds the item at or below the quantile,
    the next item and the last item. The quantile is NaN for a row that is empty or contains a NaN.
    """
    dtype, lengths = three.dtype if is_float(three.dtype) else FLOAT64, offsets[1:] - offsets[:-1]
    places = np.maximum(lengths - 1, 0).astype(FLOAT64) * q
    shares, low, greatest = places - places.astype(INT64), three[:, 0].copy(), three[:, 2].copy()
    high: Buffer = np.where(shares > 0, three[:, 1], low)
    low, high, shares = (x.astype(widened(dtype), copy=False) for x in (low, high, shares))
    # A weighted mean handles an infinite `low`, where ``low + (high - low) * shares`` gives NaN.
    with np.errstate(all="ignore"):
        between = np.where(low == high, low, low * (1 - shares) + high * shares)
    known = (lengths > 0) & (greatest == greatest)
    return np.where(known, between.astype(dtype, copy=False), np.array(np.nan, dtype))
