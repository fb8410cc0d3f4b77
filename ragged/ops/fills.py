"""Checking and applying *fills*: the values used for padding and for missing items.

A fill never changes the array's dtype. A *constant* fill is a scalar or one item, and the
primitives write it directly. A *variable* fill is a PyTorch tensor or has a value for each row, and
is applied afterwards by `primitives.with_fill`.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import Any

import numpy as np

from ..basics.checks import require_within_reach
from ..basics.dtypes import DType, is_float, name_of
from ..basics.signature_cache import by_signature
from ..basics.wrapped import Wrapped
from ..core.nested import Nested
from ..primitives import Buffer, to_host, transfer
from .checked_cast import converted
from .inputs import as_buffer, as_data
from .scalars import from_scalars

NUMBERS = (int, float, bool)
"""A fill of one of these types is a constant scalar, whatever the array."""


def as_fill(fill: Any, dtype: DType, item_shape: tuple[int, ...] = ()) -> np.ndarray:
    """`fill` as a host array of `dtype` that broadcasts to an item."""
    if type(fill) is int or type(fill) is bool:
        return _number_as_fill(fill, dtype)
    if type(fill) is float:
        return _number_as_fill(struct.pack("d", fill), dtype)
    return _checked_fill(fill, dtype, item_shape)


@by_signature
def _number_as_fill(number: int | bytes, dtype: DType) -> np.ndarray:
    """Convert a Python number to a read-only fill, with caching.

    A float is passed as its bytes, because as a cache key -0.0 would match 0.0 and NaN would match
    nothing.
    """
    if type(number) is int and not number:
        value = np.zeros((), dtype)
    else:
        fill = struct.unpack("d", number)[0] if isinstance(number, bytes) else number
        value = np.array(_checked_fill(fill, dtype, ()))
    value.flags.writeable = False
    return value


def _checked_fill(fill: Any, dtype: DType, item_shape: tuple[int, ...]) -> np.ndarray:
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


def is_variable(fill: Any, data: Buffer) -> bool:
    if type(fill) in NUMBERS:
        return False
    if type(fill) is Nested or isinstance(fill, Wrapped):
        return True
    if isinstance(fill, list) and data.dtype.names is None:
        with suppress(ValueError):  # an uneven list is reported later, by `as_fill`
            return np.ndim(fill) == data.ndim + 1
    return len(getattr(fill, "shape", ())) == data.ndim + 1


def fill_values(fill: Any, data: Buffer, rows: int | None) -> Buffer:
    """Return a constant or variable fill as a buffer with the dtype of `data`.

    The result broadcasts to one item. If the fill has a value for each row, the result has an extra
    first axis of length `rows`. With ``rows=None``, such a fill is an error.
    """
    item, dtype = data.shape[1:], data.dtype
    if not is_variable(fill, data):
        value = as_fill(fill, dtype, item)
        return transfer(value, data.device) if value.ndim else value
    given = as_data(fill.data if type(fill) is Nested else fill, 0)
    require_within_reach(data.device, given.device)
    each = given.ndim > len(item)
    own = given.shape[2:] if each else given.shape
    pairs = zip(own[::-1], item[::-1], strict=False)
    if (each and (given.shape[:2], len(own)) != ((rows, 1), len(item))) or any(
        ours not in (1, theirs) for ours, theirs in pairs
    ):
        by_row = "" if rows is None else f", or one for each row, of shape {(rows, 1, *item)}"
        raise ValueError(
            f"A fill must be a scalar or one item of shape {item}{by_row}, not {given.shape}."
        )
    if isinstance(given, Wrapped) and is_float(dtype):
        values: Buffer = given.astype(dtype, copy=False)
    elif given.dtype == dtype:
        values = given
    else:
        values = as_fill(to_host(given), dtype, given.shape)
    return transfer(values.reshape((given.shape[0], *own)) if each else values, data.device)


def require_empty_fill(fill: Any) -> None:
    """Check that `fill` is ``[]`` or the default 0, which both stand for an empty sub-row."""
    if not (fill == [] if type(fill) is list else type(fill) is int and not fill):
        raise ValueError(
            f"On an outer ragged axis the fill is an empty sub-row, and cannot be {fill!r}."
        )


def _does_not_fit(fill: Any, dtype: DType) -> ValueError:
    return ValueError(
        f"{fill!r} does not fit in {dtype}, and a fill never changes the dtype. Choose another "
        "value, or convert the array with astype first."
    )


def _convert(fill: Any, dtype: DType) -> np.ndarray | None:
    """`fill` as `dtype`, or None if more than a float's rounding would be lost."""
    if dtype.names:
        return _convert_fields(fill, dtype)
    is_list = type(fill) in (list, tuple)
    given = to_host(np.asarray(fill) if is_list and dtype.kind not in "mM" else as_buffer(fill))
    if is_list and given.dtype.kind == "f" and dtype.kind in "iu":  # NumPy may have rounded ints
        exact = np.array(fill, object)
        value = exact.astype(dtype)
        return value if value.tolist() == exact.tolist() else None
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
