"""Ufuncs and conversions for datetime64 and timedelta64 on the GPU.

A time is stored as an int64 count of its unit, and NaT as the smallest int64. These functions
compute on the counts with the integer kernels, and then restore NaT.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, NAT, DType, is_time, unit_ratio

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_SAME_ON_COUNTS = ("add", "subtract", "minimum", "maximum", "negative", "positive", "absolute")


def cast(x: Any, dtype: DType) -> Any:
    """Convert `x` to `dtype`, where at least one of the two dtypes is a time."""
    if isinstance(x, (np.generic, np.ndarray, int, float)):
        return np.asarray(x).astype(dtype)[()]
    if not is_time(x.dtype):
        counts = x.astype(INT64)
        return (np.where(x != x, NAT, counts) if x.dtype.kind == "f" else counts).view(dtype)
    counts = x.view(INT64)
    if not is_time(dtype):
        return counts.astype(dtype)
    if (ratio := unit_ratio(x.dtype, dtype)) is None:
        raise TypeError(
            f"{x.dtype} does not convert to {dtype} on the GPU, as months differ in length. "
            "Convert it with astype on the host."
        )
    scaled = counts if ratio.numerator == 1 else counts * ratio.numerator
    scaled = scaled if ratio.denominator == 1 else scaled // ratio.denominator
    return np.where(counts == NAT, NAT, scaled).view(dtype)


def _counts(x: Any, dtype: DType) -> Any:
    """Convert `x` to `dtype` and, if that is a time, view the result as int64."""
    if not is_time(dtype):
        return x if isinstance(x, (int, float)) else x.astype(dtype)
    return (x if getattr(x, "dtype", None) == dtype else cast(x, dtype)).view(INT64)


def where(condition: Any, x: Any, y: Any) -> Any:
    dtype = np.result_type(*[getattr(z, "dtype", z) for z in (x, y)])
    return np.where(condition, _counts(x, dtype), _counts(y, dtype)).view(dtype)


def apply(ufunc: np.ufunc, *inputs: Any) -> Any:
    name = ufunc.__name__
    kinds = [type(x) if type(x) in (int, float) else x.dtype for x in inputs]
    *loop, result = ufunc.resolve_dtypes((*kinds, None))
    counts = [_counts(x, dtype) for x, dtype in zip(inputs, loop, strict=True)]
    nats = [x == NAT for x, dtype in zip(counts, loop, strict=True) if is_time(dtype)]
    nat = reduce(np.logical_or, nats)
    if name in ("isnat", "isnan", "isfinite"):
        return ~nat if name == "isfinite" else nat
    if name in _COMPARISONS:
        return np.where(nat, name == "not_equal", ufunc(*counts))
    if name in _SAME_ON_COUNTS:
        values = ufunc(*counts)
    elif name == "divide" and result == FLOAT64:
        return np.where(nat, np.nan, counts[0] / counts[1])
    elif name == "floor_divide" and result == INT64:
        return np.where(nat, 0, counts[0] // counts[1])
    elif name == "remainder":
        values, nat = counts[0] % counts[1], nat | (counts[1] == 0)
    elif name in ("multiply", "divide", "floor_divide") and FLOAT64 in loop:
        exact = (np.multiply if name == "multiply" else np.divide)(*counts)
        values, nat = exact.astype(INT64), nat | ~np.isfinite(exact)
    elif name == "multiply":
        values = counts[0] * counts[1]
    elif name in ("divide", "floor_divide"):  # NumPy rounds both towards zero
        values, nat = (counts[0] - np.fmod(*counts)) // counts[1], nat | (counts[1] == 0)
    else:
        raise TypeError(f"numpy.{name} does not take times on the GPU. Call to_host() first.")
    return np.where(nat, NAT, values).view(result)
