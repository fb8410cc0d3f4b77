"""Comparing values of different dtypes exactly.

NumPy first converts both sides to a common dtype. That rounds a 64-bit integer if the dtype is
float64, and overflows a time if its unit is finer. Here one side is replaced by *keys*: the closest
values in the dtype of the other side, with flags that say where the true value lies.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64, INT64, NAT, DType, is_float, is_time, unit_ratio
from .checked_cast import converted

COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_EXACT_IN_FLOAT64 = 2**53


class Nearest(NamedTuple):
    """Values rounded to another dtype (`keys`), and whether each was `below` or `above` its key.

    No value of the keys' dtype lies between a true value and its key.
    """

    keys: Any
    below: Any
    above: Any

    @property
    def inexact(self) -> Any:
        return self.below | self.above


@cache
def promotion_loses(x: DType, y: DType) -> bool:
    """Whether converting two dtypes to their common one can change a value."""
    if is_time(x) or is_time(y):
        return x.kind == y.kind and x != y and unit_ratio(x, y) != 1
    return any(
        a.kind in "iu" and a.itemsize == 8 and (is_float(b) or (a.kind, b.kind) == ("u", "i"))
        for a, b in ((x, y), (y, x))
    )


def needs_keys(x: Any, y: Any) -> bool:
    """Whether two buffers may compare wrongly in their common dtype."""
    return promotion_loses(x.dtype, y.dtype) and not (_is_modest(x) or _is_modest(y))


def _is_modest(x: Any) -> bool:
    """Return True if a cheap check on the host shows that `x` is safe to compare in float64.

    Only integers beyond 2**53 are rounded, so `x` is safe if it has no value in their range.
    """
    if type(x) is not np.ndarray or is_time(x.dtype):
        return False
    if not x.ndim:
        return not _EXACT_IN_FLOAT64 <= abs(float(x)) <= 2**64
    if x.dtype != INT64 or not x.size:
        return False
    return max(map(abs, primitives.extremes(x.reshape(x.size)))) < _EXACT_IN_FLOAT64


def lined_up_with(data: Any, values: Any) -> tuple[Any, Nearest]:
    """Return `data`, widened if need be, and the keys for `values` in its dtype.

    `promotion_loses` must be true for the two dtypes. If `data` holds integers, a NaN in `values`
    counts as greater than every integer.
    """
    if is_time(data.dtype):
        ratio = unit_ratio(values.dtype, data.dtype)
        if ratio is None:  # months differ in length, but each starts on a day
            data, values = map(in_even_units, (data, values))
            ratio = unit_ratio(values.dtype, data.dtype)
        if ratio is None or 1 not in (ratio.numerator, ratio.denominator):
            data = converted(data, np.result_type(data.dtype, values.dtype))
        return data, nearest_times(values, data.dtype)
    if not is_float(data.dtype):
        return data, _nearest_integers(values, data.dtype)
    keys = values.astype(FLOAT64)
    back = _nearest_integers(keys, values.dtype)
    nearest = Nearest(keys, (values < back.keys) | back.above, values > back.keys)
    return primitives.cast(data, FLOAT64), nearest


def in_even_units(times: Any) -> Any:
    """Convert dates in months or years to days. Other times are unchanged."""
    uneven = times.dtype.kind == "M" and np.datetime_data(times.dtype)[0] in ("Y", "M")
    return converted(times, np.dtype("M8[D]")) if uneven else times


@np.errstate(all="ignore")
def _nearest_integers(values: Any, dtype: DType) -> Nearest:
    limits = np.iinfo(dtype)
    if is_float(values.dtype):
        values = values.astype(FLOAT64, copy=False)
        whole = np.floor(values)
        low, high = whole < float(limits.min), ~(whole < float(limits.max + 1))
        above = high | ((values > whole) & ~low)
    else:
        whole, low, high = values, values < limits.min, values > limits.max
        above = high
    keys = np.where(low | high, np.zeros((), whole.dtype), whole).astype(dtype)
    keys = np.where(high, np.array(limits.max, dtype), keys)
    return Nearest(np.where(low, np.array(limits.min, dtype), keys), low, above)


@np.errstate(all="ignore")
def nearest_times(times: Any, dtype: DType) -> Nearest:
    """The keys for `times` in `dtype`. One unit must be a multiple of the other. NaT is kept."""
    if unit_ratio(times.dtype, dtype) is None:
        times = in_even_units(times)
    ratio, counts, last = unit_ratio(times.dtype, dtype), times.view(INT64), -NAT - 1
    if ratio is None or max(ratio.numerator, ratio.denominator) > last:
        raise TypeError(f"{times.dtype} and {dtype} have no common unit. Convert with astype.")
    known, limit = counts != NAT, last // ratio.numerator
    below = known & (counts < -limit)
    if ratio.denominator == 1:
        above = counts > limit
        keys = np.where(above, last, np.where(below, -last, counts * ratio.numerator))
    else:
        keys, above = counts // ratio.denominator, known & (counts % ratio.denominator != 0)
    return Nearest(np.where(known, keys, NAT).view(dtype), below, above)


def as_compared(number: Any, other: Any) -> Any:
    """Return `number` as an array if NumPy would otherwise round in comparing it with `other`.

    Anything but a Python number is returned unchanged.
    """
    dtype = getattr(other, "dtype", FLOAT64)
    if type(number) is float and dtype.kind in "iu":
        return np.array(number)
    is_large = type(number) is int and abs(number) > _EXACT_IN_FLOAT64 and NAT <= number < 2**64
    return np.array(number) if is_large and dtype == FLOAT64 else number


def may_round(x: Any, y: Any) -> bool:
    """Whether NumPy may compare two kinds of number wrongly. A kind is a dtype or a Python type."""
    x, y = (y, x) if isinstance(x, type) else (x, y)
    if y is int:
        return bool(x == FLOAT64)
    return is_float(x) != is_float(np.dtype(y)) and promotion_loses(x, np.dtype(y))


def is_modest_number(x: Any) -> bool:
    return type(x) in (int, float) and abs(x) < _EXACT_IN_FLOAT64


def compare(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """Apply one of the `COMPARISONS` to the exact values of buffers or Python numbers."""
    x, y = as_compared(x, y), as_compared(y, x)
    numbers = type(x) in (int, float) or type(y) in (int, float)
    if numbers or {x.dtype.kind, y.dtype.kind} == {"i", "u"} or not needs_keys(x, y):
        return primitives.apply(ufunc, x, y)
    # Keys are made for the integers, which have no NaN, or else for the smaller array of times.
    swapped = x.size < y.size if is_time(x.dtype) else is_float(y.dtype)
    data, near = lined_up_with(*((y, x) if swapped else (x, y)))

    def test(ours: Any, theirs: Any) -> Any:
        return primitives.apply(ufunc, *((theirs, ours) if swapped else (ours, theirs)))

    result, inexact = test(data, near.keys), near.inexact
    if isinstance(inexact, (np.ndarray, np.generic)) and not inexact.any():
        return result
    in_a_tie = np.where(near.above, np.array(test(0, 1)), np.array(test(1, 0)))
    return np.where(inexact & (data == near.keys), in_a_tie, result)
