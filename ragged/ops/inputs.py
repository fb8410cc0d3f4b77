"""Converting and validating users' arguments.

A *buffer* is a dense, contiguous array on the host or a GPU. `name` is the argument's name for
error messages.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_within_reach
from ..basics.dtypes import INT64
from ..basics.layouts import HUGE
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer, cast, to_host
from .checked_cast import DoesNotFit, converted
from .foreign_arrays import refuse_mixed_table, refuse_nulls, refuse_sparse, to_numpy
from .text import from_short_strings, require_same_text

_HOST_TYPES = (list, tuple, int, float, bool, range)


def as_buffer(x: Any) -> Buffer:
    """Convert `x` to a dense array. Unlike `as_data`, this allows any strides on the host."""
    if primitives.is_buffer(type(x)):
        return x
    if type(x) in (list, tuple):
        return _from_list(x)
    if type(x) not in _HOST_TYPES:
        if isinstance(x, np.ndarray) and np.any(getattr(x, "mask", False)):
            raise TypeError("Masked arrays are not supported. Call filled() or compressed() first.")
        if type(x) is Nested or hasattr(x, "__ragged_dispatch__"):
            raise TypeError(
                "This argument must be dense, not ragged. For its flat items, pass its .data."
            )
        refuse_sparse(type(x))
        refuse_nulls(x)
        if (array := primitives.adopt(x)) is not None:
            return array
        return to_numpy(x)
    return np.asarray(x)


def _from_list(x: Any) -> np.ndarray:
    """Convert a list as NumPy does, but raise if that changes an integer, a time or a string."""
    if (array := from_short_strings(x)) is not None:
        return array
    array = np.asarray(x)
    if array.dtype.kind in "mM":
        for each in x:
            converted(as_buffer(each), array.dtype)
    elif array.dtype.kind in "SU":
        require_same_text(np.array(x, object).ravel().tolist(), array)
    elif array.dtype.kind in "fc" and (large := np.abs(array) >= np.float64(2**53)).any():
        for given, read in zip(np.array(x, object)[large], array[large].tolist(), strict=True):
            if isinstance(given, (int, np.integer)) and int(given) != read:
                raise DoesNotFit(given, array.dtype)
    return array


def is_untyped(x: Any) -> bool:
    """Return whether `x` is empty and has the default dtype that its library gives to ``[]``."""
    kind = str(x.dtype if hasattr(x, "dtype") else getattr(x, "type", ""))
    default = kind in ("float64", "torch.float32", "null", "Null", "object")
    return default and tuple(x.shape if hasattr(x, "shape") else [len(x)]) == (0,)


def require_fixed_size(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise TypeError(
            f"Items must have a fixed-size dtype, not {dtype}. Replace None and other Python "
            "objects with numbers, or convert with astype."
        )


def as_data(x: Any, least_axes: int = 1) -> Buffer:
    """`x` as a buffer, copied only if it is strided, misaligned or byte-swapped.

    The result is a new view, so that the user cannot alter it by assigning to ``x.shape``.
    """
    data = x if type(x) is np.ndarray else as_buffer(x)
    if data.ndim < least_axes:
        raise ValueError(f"The data must have {least_axes} or more axes, not shape {data.shape}.")
    if not isinstance(data, np.ndarray):
        return data.reshape(data.shape)
    dtype, flags = data.dtype, data.flags
    if flags.c_contiguous and flags.aligned and dtype.isnative and not dtype.hasobject:
        return data.view()
    refuse_mixed_table(x, dtype)
    require_fixed_size(dtype)
    return np.array(data, dtype.newbyteorder("="), order="C")


def clip(number: int) -> int:
    """Clamp `number` to ``-HUGE .. HUGE``, so that arithmetic on it cannot overflow int64."""
    return HUGE if number > HUGE else -HUGE if number < -HUGE else number


def as_integers(x: Any, name: str, device: str | None = None) -> Buffer:
    """`x` as int64 in any shape, on the host or on `device`. Values beyond int64 are clipped."""
    if type(x) is np.ndarray and x.dtype is INT64 and x.flags.carray:
        return x
    values = np.asarray(x) if type(x) in _HOST_TYPES else as_buffer(x)
    require_within_reach(device, values.device)
    kind = values.dtype.kind
    if kind in "Of" and type(x) in _HOST_TYPES:
        exact = np.array(x, object)
        if all(isinstance(each, (int, np.integer)) for each in exact.flat):
            return np.array([clip(int(each)) for each in exact.flat], INT64).reshape(exact.shape)
    if type(x) is slice:
        raise TypeError(f"{name} must be integers, not a slice. Use range(start, stop).")
    if kind not in "iu" and (values.size or kind not in "fO"):  # an empty list reads as floats
        raise TypeError(
            f"{name} must be integers, not {values.dtype}. Convert them first, as with astype(int)."
        )
    if kind == "u" and values.dtype.itemsize == 8:
        values = np.minimum(values, HUGE)
    if not isinstance(values, np.ndarray):
        return values.astype(INT64, copy=False)
    if values.dtype != INT64:
        values = cast(values, INT64)
    values = np.asarray(values, INT64, order="C")
    return values if values.flags.aligned else values.copy()


def as_vector(x: Any, name: str, device: str | None = None) -> Buffer:
    values = as_integers(x, name, device)
    if len(values.shape) != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {values.shape}.")
    return values


def on_host(x: Any) -> np.ndarray:
    """Return the argument `x` as a NumPy array with its exact values, for an error message."""
    return np.array(x, object) if type(x) in _HOST_TYPES else to_host(as_buffer(x))


def whole_number(x: Any, name: str, least: float = 0) -> int:
    try:
        number = operator.index(x)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {x!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number


def per_row(x: Any, name: str, rows: int, device: str) -> Buffer | int:
    """Convert `x` to one integer for all rows, or to a buffer with an integer for each row."""
    if type(x) is int:
        return clip(x)
    values = x.lengths(x.home) if type(x) is Level else as_integers(x, name, device)
    if not values.shape:
        return clip(int(values))
    if values.shape != (rows,):
        raise ValueError(
            f"{name} must be one integer, or one for each of the {rows} rows on this axis, "
            f"not of shape {values.shape}."
        )
    return values


def per_row_count(x: Any, name: str, rows: int, device: str) -> Buffer | int:
    """Like `per_row`, for counts: negative values are an error, and huge ones are clamped."""
    if type(x) is int and 0 <= x <= HUGE:
        return x
    counts = per_row(x, name, rows, device)
    if isinstance(counts, int):
        return counts if counts >= 0 else whole_number(x, name)
    if primitives.checks_later(lambda: counts >= 0, f"{name} must not be negative."):
        return np.minimum(np.maximum(counts, 0), HUGE)
    least, greatest = primitives.extremes(counts) if rows else (0, 0)
    if least < 0:
        values = on_host(x)
        row = np.argmax(values < 0)
        raise ValueError(f"{name} must not be negative, but {name}[{row}] is {values[row]}.")
    return np.minimum(counts, HUGE) if greatest > HUGE else counts
