"""Rolling windows, whose size is a number of items or a distance along a sorted `by` array."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device
from ..basics.dtypes import (
    FLOAT64,
    INT64,
    NAT,
    DType,
    is_float,
    is_time,
    require_arithmetic,
    unit_ratio,
)
from ..basics.wrapped import Wrapped
from ..core.nested import Nested, require_equal_levels, require_innermost
from ..primitives import Buffer, to_host
from . import times
from .compare import in_even_units
from .elementwise import as_operand
from .inputs import clip, whole_number
from .reduce import float_dtype, sum_dtype
from .sort_keys import as_times, ordered, reinterpreted

_DURATIONS = (timedelta, np.timedelta64)  # pandas' Timedelta is a subclass of the first
_LARGEST = sys.float_info.max


def rolling(x: Nested, size: Any, op: str, by: Any, axis: int | None) -> Nested:
    if op not in ("sum", "mean", "min", "max", "count"):
        raise ValueError(f"op must be 'sum', 'mean', 'min', 'max' or 'count', not {op!r}.")
    require_innermost(x, axis, "rolling")
    level, device = x.levels[-1], x.data.device
    offsets = level.on(device)
    if by is None:
        if isinstance(size, _DURATIONS):
            raise TypeError(f"size is the duration {size!r}, so pass each item's time as by=.")
        longest, sizes = clip(whole_number(size, "size", 1)), None
    else:
        sizes, longest = _window_sizes(x, by, size)

    def reduce(op: str, values: Buffer, dtype: DType) -> Buffer:
        if sizes is None:
            return primitives.rolling(values, offsets, op, longest, dtype)
        return primitives.reduce_windows(values, offsets, sizes, longest, op, dtype)

    def count() -> Buffer:
        counts, shape = sizes, x.data.shape
        if counts is None:
            counts = np.minimum(primitives.number(level.packed(device), 0, 1), longest - 1) + 1
        if len(shape) == 1:
            return counts
        return primitives.full(shape, counts.reshape((shape[0], *[1] * len(shape[1:]))), device)

    return Nested(count() if op == "count" else _reduced(x.data, op, reduce, count), x.levels)


def _reduced(
    data: Buffer,
    op: str,
    reduce: Callable[[str, Buffer, DType], Buffer],
    count: Callable[[], Buffer],
) -> Buffer:
    """Reduce the windows of numbers or times, with a function `reduce` that takes only numbers."""
    if op in ("min", "max"):
        timed, least = is_time(data.dtype), op == "min"
        keys = ordered(data, "rolling", least) if timed else data
        require_arithmetic(keys.dtype, "rolling")
        result = reduce(op, keys, keys.dtype)
        return as_times(result, data, least) if timed else result
    if data.dtype.kind != "m":
        require_arithmetic(data.dtype, "rolling")
        return reduce(op, data, sum_dtype(data.dtype) if op == "sum" else float_dtype(data.dtype))
    totals = reduce("sum", reinterpreted(data, INT64), INT64)
    estimated = reduce("sum", times.estimates(data), FLOAT64)
    if op == "sum":
        return times.checked(totals, estimated, "rolling", data.dtype)
    return times.mean(totals, estimated, count(), data.dtype)


def _window_sizes(x: Nested, by: Any, size: Any) -> tuple[Buffer, int]:
    """Check `by`. Return the number of items in each window, and the greatest of those numbers."""
    if type(by) is not Nested:
        raise TypeError(
            f"by must be a ragged array with the same rows, not {type(by).__name__}. If it has one "
            "value for each item, in order, pass a.with_data(by)."
        )
    if len(by.levels) != len(x.levels) or by.rows != x.rows or by.data.ndim != 1:
        raise ValueError(
            f"by must have one number or time for each item of shape {x.shape}, but it has shape "
            f"{by.shape}."
        )
    require_one_device([x.data.device, by.data.device])
    require_equal_levels(x.levels, by.levels, "rolling")
    given = by.data.plain() if isinstance(by.data, Wrapped) else by.data  # `by` has no gradient
    if by.untyped and isinstance(size, _DURATIONS):
        given = given.astype(INT64).view(as_operand(size).dtype)
    keys, reach = _time_keys(given, size) if is_time(given.dtype) else _number_keys(given, size)
    offsets = x.levels[-1].on(keys.device)
    sizes = primitives.window_sizes(keys, offsets, reach)
    shortest, longest = primitives.extremes(sizes) if sizes.size else (1, 1)
    if not shortest:
        raise _not_sorted(to_host(given), to_host(offsets), int(to_host(sizes).argmin()))
    return sizes, longest


def _time_keys(by: Buffer, size: Any) -> tuple[Buffer, np.ndarray]:
    """Return the `keys` and `reach` that `window_sizes` takes, for times and a duration."""
    if not isinstance(size, _DURATIONS):
        raise TypeError(
            f"by holds {by.dtype}, so size must be a duration, such as numpy.timedelta64(7, 'D'), "
            f"not {size!r}."
        )
    duration = as_operand(size)
    if (count := int(duration.view(INT64))) <= 0:
        raise ValueError(f"size must be a positive duration, not {size!r}.")
    if unit_ratio(duration.dtype, by.dtype) is None:
        by = in_even_units(by)
    if (ratio := unit_ratio(duration.dtype, by.dtype)) is None:
        raise TypeError(
            f"size is {duration.dtype} and by is {by.dtype}, which have no common unit because "
            "months and years vary in length. Use days for both."
        )
    return by, _integer_reach(count * ratio)


def _number_keys(by: Buffer, size: Any) -> tuple[Buffer, np.ndarray]:
    """Return the `keys` and `reach` that `window_sizes` takes, for numbers."""
    if not is_float(by.dtype) and by.dtype.kind not in "iu":
        raise TypeError(f"by must hold integers, floats or times, not {by.dtype}.")
    require_arithmetic(by.dtype, "rolling")
    if isinstance(size, _DURATIONS) or not isinstance(size, Real):
        raise TypeError(f"by holds {by.dtype}, so size must be a number, not {size!r}.")
    distance = int(size) if isinstance(size, Integral) else float(size)
    if not distance > 0:
        raise ValueError(f"size must be positive, not {size!r}.")
    if is_float(by.dtype):
        return primitives.cast(by, FLOAT64), np.array(
            distance if distance < _LARGEST else math.inf, FLOAT64
        )
    if by.dtype == np.uint64:  # subtracting 2**63 keeps the order and the distances
        by = reinterpreted(by, INT64) ^ NAT
    return primitives.cast(by, INT64), _integer_reach(distance)


def _integer_reach(size: Any) -> np.ndarray:
    """Return the greatest distance between two int64 values that is less than `size`."""
    return np.array(math.ceil(min(size, 2**64)) - 1, np.uint64)


def _not_sorted(by: np.ndarray, offsets: np.ndarray, at: int) -> ValueError:
    """The error for item `at` of `by`, which is NaN, NaT or less than the item before it."""
    row = int(offsets.searchsorted(at, "right")) - 1
    place = f"position {at - offsets[row]} of row {row}"
    if by[at] != by[at]:
        return ValueError(
            f"by is {by[at]} at {place}, so that item has no window. Remove such items from both "
            "arrays first, with the mask by == by."
        )
    return ValueError(
        f"by must be sorted within each row, but {by[at]} follows {by[at - 1]} at {place}. Index "
        "both arrays with by.argsort() first, or pass order_by= to group_by."
    )
