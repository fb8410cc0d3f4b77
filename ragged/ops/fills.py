"""Fills: a scalar or one item, which never changes the dtype."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from ..basics.dtypes import DType, is_float, name_of
from ..primitives import to_host
from .converting import converted
from .inputs import as_buffer
from .scalars import from_scalars


def as_fill(fill: Any, dtype: DType, item_shape: tuple[int, ...] = ()) -> np.ndarray:
    """`fill` as a host array of `dtype` that broadcasts to an item."""
    if type(fill) is int:
        if not fill:
            return _zero(dtype)
        if dtype.kind in "iu":
            try:
                return np.array(fill, dtype)
            except OverflowError:
                raise _does_not_fit(fill, dtype) from None
    if fill is None:
        raise TypeError("A fill must be a scalar or one item, not None. For floats, try numpy.nan.")
    try:
        with np.errstate(all="ignore"):
            value = _convert(fill, dtype)
    except (ValueError, TypeError, OverflowError):
        value = None
    if value is None:
        raise _does_not_fit(fill, dtype)
    pairs = zip(value.shape[::-1], item_shape[::-1], strict=False)
    if value.ndim > len(item_shape) or any(ours not in (1, theirs) for ours, theirs in pairs):
        raise ValueError(
            f"A fill must be a scalar or one item of shape {item_shape}, not {value.shape}."
        )
    return value


@lru_cache(maxsize=64)
def _zero(dtype: DType) -> np.ndarray:
    zero = np.zeros((), dtype)
    zero.flags.writeable = False
    return zero


def _does_not_fit(fill: Any, dtype: DType) -> ValueError:
    return ValueError(
        f"{fill!r} does not fit in {dtype}, and a fill never changes the dtype. Choose another "
        "value, or convert the array with astype first."
    )


def _convert(fill: Any, dtype: DType) -> np.ndarray | None:
    """`fill` as `dtype`, or None if more than a float's rounding would be lost."""
    if dtype.names:
        return _convert_fields(fill, dtype)
    given = to_host(np.asarray(fill) if type(fill) in (list, tuple) else as_buffer(fill))
    if given.dtype.hasobject:  # Python's times, and integers beyond 64 bits
        items = [float(x) if type(x) is int and is_float(dtype) else x for x in given.flat]
        return from_scalars(items, set(map(type, items)), dtype).reshape(given.shape)
    if given.dtype == dtype:
        return np.array(given)
    if dtype.kind in "SU" or dtype.type is np.void:
        value = given.astype(dtype)
        fits = given.dtype.kind in "SU" and np.array_equal(value.astype(given.dtype), given)
        return value if fits else None
    if dtype.kind in "mM":
        return to_host(converted(given, dtype)) if given.dtype.kind in "iuSUmM" else None
    if given.dtype.kind in "SUmM":
        return None
    if dtype.kind in "iub" or "int" in name_of(dtype):
        value = given.real.astype(dtype)
        return value if value.tolist() == given.tolist() else None
    # For floats, -10000 is a number like -10000.0, and may round too.
    return to_host(converted(given.astype(complex if given.dtype.kind == "c" else float), dtype))


def _convert_fields(fill: Any, dtype: DType) -> np.ndarray | None:
    given = np.array(fill, [(name, object, dtype[name].shape) for name in dtype.names or ()])
    value = np.zeros(given.shape, dtype)
    for name in dtype.names or ():
        field = _convert(given[name].tolist(), dtype[name].base)
        if field is None:
            return None
        value[name] = field
    return value
