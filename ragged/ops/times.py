"""Arithmetic on times, which gives the exact result or refuses one that its unit cannot hold.

A time is an int64 *count* of its unit, and int64 arithmetic wraps silently. So the same arithmetic
is done on float64 *estimates*, which are NaN for NaT. A count far from its estimate has wrapped.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64, INT64, NAT, DType, is_time
from .compare import compare, nearest_times, promotion_loses

# These ufuncs return one of their operands. Each maps to the comparison that is true when it
# returns the first operand, and to whether it propagates NaT.
_CHOOSING: dict[Any, tuple[np.ufunc, bool]] = {
    np.minimum: (np.less_equal, True),
    np.maximum: (np.greater_equal, True),
    np.fmin: (np.less_equal, False),
    np.fmax: (np.greater_equal, False),
}
_LARGEST_FLOAT = 2.0**63 - 1024  # the largest float64 that fits in int64


def holds_times(x: Any) -> bool:
    return type(x) not in (int, float) and is_time(x.dtype)


def estimates(x: Any) -> Any:
    if not holds_times(x):
        return float(x) if type(x) is int else x if type(x) is float else x.astype(FLOAT64)
    counts = x.view(INT64)
    return np.where(counts == NAT, np.nan, counts)


def _overflow(name: str, dtype: DType) -> ValueError:
    return ValueError(
        f"{name} needs a time that does not fit in {dtype}. Convert the times to a coarser unit "
        "first, with astype."
    )


def _refuse_overflow(flags: Any, name: str, dtype: DType) -> None:
    on_host = isinstance(flags, (np.ndarray, np.generic))
    if flags.any() if on_host else len(primitives.nonzero(flags.reshape(flags.size))):
        raise _overflow(name, dtype)


def checked(counts: Any, estimated: Any, name: str, dtype: DType) -> Any:
    """Return `counts` as times, with NaT where their estimates are NaN. Raise if one wrapped."""
    known = estimated == estimated
    _refuse_overflow(known & ((abs(estimated - counts) > 2.0**62) | (counts == NAT)), name, dtype)
    return np.where(known, counts, NAT).view(dtype)


def mean(totals: Any, estimated: Any, sizes: Any, dtype: DType) -> Any:
    """Return ``totals / sizes`` as exact times, rounded towards zero.

    The int64 `totals` may have wrapped. `estimated` holds the same sums in float64, which is enough
    to recover the true means.
    """
    known, sizes = (estimated == estimated) & (sizes > 0), np.maximum(sizes, 1)
    guess = np.where(known, estimated / sizes, 0.0)
    guess = np.minimum(np.maximum(guess, -_LARGEST_FLOAT), _LARGEST_FLOAT).astype(INT64)
    rest = totals - guess * sizes  # `rest` is small, so it is right even if both terms wrapped
    floor = guess + rest // sizes
    return np.where(known, floor + ((floor < 0) & (rest % sizes != 0)), NAT).view(dtype)


def between(low: Any, high: Any, shares: Any) -> Any:
    """Return ``low + shares * (high - low)``, rounded down, for int64 counts of a time unit."""
    span = (high - low).view(np.uint64)
    small = span & (2**53 - 1)  # float64 holds this part and the remaining one exactly
    first, second = ((part * shares).astype(np.uint64) for part in (small, span - small))
    return low + (first + second).view(INT64)


def _in_one_unit(x: Any, y: Any) -> list[Any] | None:
    """Convert two arrays of times to their common unit, and return a `Nearest` for each.

    The result is None if they need no conversion.
    """
    if not (holds_times(x) and holds_times(y)):
        return None
    if x.dtype == y.dtype or not promotion_loses(_as_duration(x.dtype), _as_duration(y.dtype)):
        return None
    unit = np.result_type(x.dtype, y.dtype).str[3:]
    return [nearest_times(z, np.dtype(f"{z.dtype.kind}8{unit}")) for z in (x, y)]


def _as_duration(dtype: DType) -> DType:
    return np.dtype(f"m8{dtype.str[3:]}")


def where(condition: Any, x: Any, y: Any, name: str = "where") -> Any:
    """``numpy.where`` on times. Only those that are chosen must fit in the common unit."""
    if (both := _in_one_unit(x, y)) is not None:
        x, y = (near.keys for near in both)
        _refuse_overflow(np.where(condition, both[0].inexact, both[1].inexact), name, x.dtype)
    return primitives.apply(np.where, condition, x, y)


def _largest(x: Any) -> float:
    """The greatest magnitude of any count or number in `x`, apart from NaT."""
    if type(x) in (int, float) or not x.size:
        return abs(x) if type(x) in (int, float) else 0
    if not is_time(x.dtype):
        return np.inf
    counts = x.view(INT64).reshape(x.size)
    least, greatest = primitives.extremes(counts)
    if least == NAT:  # abs(NAT) wraps to NAT, so it cannot be the greatest
        least, greatest = 0, primitives.extremes(abs(counts))[1]
    return max(-least, greatest)


def apply(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    """Apply a ufunc that is not a comparison to two operands, of which one at least holds times."""
    name = ufunc.__name__
    if ufunc in _CHOOSING and holds_times(x) and holds_times(y) and x.dtype != y.dtype:
        wins, nat_wins = _CHOOSING[ufunc]
        return where(compare(wins, x, y) | np.isnat(x if nat_wins else y), x, y, name)
    if (both := _in_one_unit(x, y)) is not None:
        for near in both:
            _refuse_overflow(near.inexact, name, near.keys.dtype)
        x, y = (near.keys for near in both)
    try:
        result = primitives.apply(ufunc, x, y)
    except OverflowError:  # NumPy 2.5 detects the overflow itself
        raise _overflow(name, (x if holds_times(x) else y).dtype) from None
    if ufunc not in (np.add, np.subtract, np.multiply):
        return result
    a, b = _largest(x), _largest(y)
    if not (a * b if ufunc is np.multiply else a + b) <= _LARGEST_FLOAT:
        with np.errstate(all="ignore"):
            estimated = ufunc(estimates(x), estimates(y))
            finite = np.where(np.isfinite(estimated), estimated, np.nan)  # NumPy turns inf into NaT
            checked(result.view(INT64), finite, name, result.dtype)
    return result
