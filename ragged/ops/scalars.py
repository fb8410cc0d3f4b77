"""Converting a list of Python or NumPy scalars to a flat array without changing any value."""

from __future__ import annotations

import datetime
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from ..basics.dtypes import FLOAT64, INT64, DType
from ..primitives import read_ints, to_host
from .checked_cast import DoesNotFit, common_dtype, converted
from .inputs import require_fixed_size
from .text import from_short_strings, require_same_text

_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def from_ints(rows: list[Any], offsets: np.ndarray, dtype: DType | None) -> np.ndarray | None:
    """Return the items of `rows` as a flat array, if all are Python ints that fit in `dtype`.

    Otherwise the result is None. `dtype` defaults to int64, and must be an integer dtype.
    """
    dtype = INT64 if dtype is None else dtype
    return read_ints(rows, offsets, dtype) if dtype.kind in "iu" and dtype.isnative else None


def from_scalars(items: list[Any], kinds: set[type], dtype: DType | None) -> np.ndarray:
    """Convert `items`, whose set of types is `kinds`, to an array.

    Items of each type are read separately and then converted to the result's dtype with a check.
    """
    if dtype is not None and (dtype.names or dtype.subdtype):
        return _records(items, dtype)
    if kinds == {float} and (dtype is None or dtype == FLOAT64):
        return np.fromiter(items, FLOAT64, len(items))
    if (
        kinds == {int}
        and (ints := from_ints([items], np.array([0, len(items)]), dtype)) is not None
    ):
        return ints
    if kinds == {str} and dtype is None and (text := from_short_strings(items)) is not None:
        return text
    if any(issubclass(kind, _TIMES) for kind in kinds) or (
        dtype is not None and dtype.kind in "mM"
    ):
        items = [_as_time(x) for x in items]
        kinds = set(map(type, items))
    places: dict[Any, Any] = {None: slice(None)}
    groups = {None: items}
    if len(kinds) > 1 or any(issubclass(kind, _TIMES) for kind in kinds):
        places = defaultdict(list)
        for i, x in enumerate(items):
            places[getattr(x, "dtype", type(x))].append(i)
        groups = {key: [items[i] for i in where] for key, where in places.items()}
    nulls = places.pop(type(None), None)
    arrays = {key: _exact_array(groups[key], dtype) for key in places}
    mixes_types = dtype is None and len(arrays) > 1
    if dtype is None or not dtype.itemsize or dtype in ("M8", "m8"):
        own = [x.dtype if dtype is None else x.astype(dtype).dtype for x in arrays.values()]
        dtype = common_dtype(own) if own or dtype is None else dtype
    out = np.zeros(len(items), dtype)
    for key, array in arrays.items():
        out[places[key]] = to_host(converted(array, dtype))
    if nulls is not None:
        if dtype.kind not in "mM":
            raise none_error()
        out[nulls] = "NaT"  # `tolist` turns NaT into None, so this reverses it
    if mixes_types and dtype.kind == "U":
        require_same_text(items, out)
    return out


def none_error() -> TypeError:
    return TypeError("None is neither a row nor a fixed-size item. Put [] or a number there.")


def _exact_array(items: list[Any], dtype: DType | None) -> np.ndarray:
    """Convert items of one type to an array whose dtype holds them exactly."""
    if not items:
        return np.zeros(0, dtype)
    if items[0] is None:
        if dtype is None or dtype.kind not in "mM":
            raise none_error()
        return np.array(items, dtype)
    if isinstance(items[0], int) and not isinstance(items[0], bool):
        for integers in (INT64, np.dtype(np.uint64)):
            with suppress(OverflowError):
                return np.array(items, integers)
        return _huge_integers(items, dtype)
    array = np.array(items)
    if array.dtype.hasobject and dtype is not None and hasattr(items[0], "__float__"):
        exact = all(x == int(x) for x in items) if dtype.kind in "iub" else False
        return _exact_array(
            [int(x) if exact else float(x) for x in items], dtype
        )  # for Decimal, Fraction and similar types
    require_fixed_size(array.dtype)
    if array.dtype.kind in "SU" and (dtype is None or dtype.kind in "SU"):
        require_same_text(items, array)
    return array


def _huge_integers(items: list[int], dtype: DType | None) -> np.ndarray:
    if dtype is not None and dtype.kind in "SU":
        return np.array(list(map(str, items)))
    as_floats = dtype is not None and dtype.kind not in "iubmM"
    for x in items:
        if not (x.bit_length() < 1024 and float(x) == x if as_floats else -(2**63) <= x < 2**63):
            raise DoesNotFit(x, INT64 if dtype is None else dtype)
    return np.array(items, FLOAT64)


def _as_time(x: Any) -> Any:
    """Convert a date, time or duration to a NumPy scalar in UTC. Other values are unchanged."""
    if isinstance(x, datetime.date) and x != x:  # pandas' NaT, which may be a date or a duration
        return None
    if isinstance(x, _TIMES[:2]) and hasattr(x, "asm8"):  # pandas' times have nanoseconds
        return x.asm8
    if isinstance(x, datetime.datetime):
        time = np.datetime64(x.replace(tzinfo=None), "us")
        return time - np.timedelta64(x.utcoffset() or 0, "us")
    if isinstance(x, datetime.timedelta):
        microseconds = x // datetime.timedelta(microseconds=1)
        if abs(microseconds) >= 2**63:
            raise DoesNotFit(x, np.dtype("m8[us]"))
        return np.timedelta64(microseconds, "us")
    return np.datetime64(x, "D") if isinstance(x, datetime.date) else x


def _records(items: list[Any], dtype: DType) -> np.ndarray:
    if not dtype.names:
        return np.array(items, dtype)
    records = np.array(items, [(name, object, dtype[name].shape) for name in dtype.names])
    out = np.zeros(records.shape, dtype)
    for name in dtype.names:
        values = list(records[name].flat)
        field = from_scalars(values, set(map(type, values)), dtype[name].base)
        out[name] = field.reshape(out[name].shape)
    return out
