"""Dtype conversion that raises an error instead of changing a value.

The one exception is that floats may be rounded, and only to a dtype that the caller asked for.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import BOOL, FLOAT64, INT64, DType, is_float, name_of
from ..primitives import Buffer, to_host


class DoesNotFit(ValueError):
    def __init__(self, value: Any, dtype: DType) -> None:
        super().__init__(value, dtype)

    def __str__(self) -> str:
        return (
            "{} does not fit in {}. Choose a wider dtype; or, to accept the change, convert the "
            "values first with astype."
        ).format(*self.args)


def common_dtype(dtypes: Iterable[DType]) -> DType:
    """Promote `dtypes` as NumPy does, but refuse to mix strings or dates with other kinds.

    The result is float64 if `dtypes` is empty.
    """
    kinds = set(dtypes)
    if len(kinds) <= 1:
        return kinds.pop() if kinds else FLOAT64
    # NumPy would convert numbers to text to join them with strings, and read durations as dates.
    if len({"U" if x.kind == "S" else x.kind if x.kind in "UM" else "" for x in kinds}) == 1:
        with suppress(TypeError, OverflowError):
            return np.result_type(*kinds)
    names = " and ".join(sorted(map(str, kinds)))
    raise TypeError(f"{names} have no common dtype. Convert with astype first.")


def converted(values: Buffer, dtype: DType) -> Buffer:
    """Return `values` as `dtype`, or raise `DoesNotFit`. The same dtype needs no copy."""
    if values.dtype == dtype:
        return values
    if not values.size:
        return primitives.full(values.shape, np.zeros((), dtype), values.device)
    with np.errstate(all="ignore"):
        result, changed = _convert(values, dtype)
    if changed is None or (isinstance(changed, (np.ndarray, np.generic)) and not changed.any()):
        return result
    if len(where := primitives.nonzero(changed.reshape(changed.size))):
        at = int(where[0])
        raise DoesNotFit(to_host(values.reshape(values.size)[at : at + 1])[0], result.dtype)
    return result


def _is_integer(dtype: DType) -> bool:
    return dtype.kind in "iub"


def _convert(values: Any, dtype: DType) -> tuple[Any, Any]:
    """Return the converted values and a mask of those that changed, or None if none can have."""
    source = values.dtype
    if dtype.names and source.names and len(dtype.names) == len(source.names):
        for ours, theirs in zip(dtype.names, source.names, strict=True):
            converted(values[theirs], dtype[ours].base)
    if dtype.kind in "SU":
        result, whole = values.astype(dtype), values.astype(dtype.kind)
        return result, result != whole
    if source.kind in "SU" and dtype.kind != "V":  # text is read at full width first
        wide = "M" if dtype.kind == "M" else INT64 if _is_integer(dtype) else FLOAT64
        values = values.astype(dtype if dtype.kind in "cm" or dtype == np.uint64 else wide)
        return converted(values, dtype), None
    if source.kind in "mM" or dtype.kind in "mM":
        return _convert_times(values, dtype)
    if source.kind == "c" and dtype.kind != "c":
        return converted(np.array(values.real), dtype), values.imag != 0
    result = values.astype(dtype)
    if source == BOOL or (dtype.kind == "V" and dtype.type is np.void):
        return result, None
    if dtype == BOOL:
        return result, result != values
    if _is_integer(source):
        return result, _changed_integers(values, result)
    if _is_integer(dtype):
        limits, whole = np.iinfo(dtype), np.trunc(values.astype(FLOAT64))
        return result, ~((whole >= float(limits.min)) & (whole < float(limits.max + 1)))
    narrows = dtype.itemsize <= source.itemsize or dtype.kind == "c"
    return result, np.isfinite(values) & ~np.isfinite(result) if narrows else None


def _changed_integers(values: Any, result: Any) -> Any:
    """Return a mask of the integer `values` that `result` altered, or None if it cannot have."""
    source, dtype = values.dtype, result.dtype
    if _is_integer(dtype):
        return None if np.can_cast(source, dtype) else result != values
    if is_float(dtype) and name_of(dtype) != "bfloat16" and source.itemsize < dtype.itemsize:
        return None
    wide, limits = (result.real if dtype.kind == "c" else result).astype(FLOAT64), np.iinfo(source)
    inside = (wide >= float(limits.min)) & (wide < float(limits.max + 1))
    return ~inside | (wide.astype(source) != values)


def _convert_times(values: np.ndarray, dtype: DType) -> tuple[np.ndarray, np.ndarray | None]:
    source = values.dtype
    if source.kind not in "mM":  # a count of the dtype's unit
        return to_host(converted(values, INT64)).astype(dtype), None
    if dtype.kind not in "mM":
        return to_host(converted(values.astype(INT64), dtype)), np.isnat(values)
    try:
        result = values.astype(dtype)
        back = result.astype(source)
    except OverflowError:  # newer versions of NumPy detect some overflows themselves
        raise DoesNotFit(f"A time from {values.min()} to {values.max()}", dtype) from None
    return result, back.astype(INT64) != values.astype(INT64)
