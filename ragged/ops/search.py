"""Searching within rows: `find`, `searchsorted` and `isin`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import primitives
from ..basics.checks import require_one_device, require_within_reach
from ..basics.dtypes import DType, is_time, require_arithmetic, unit_ratio
from ..basics.signature_cache import by_signature
from ..core.level import Level
from ..core.nested import Nested, require_equal_levels
from ..primitives import Buffer, transfer
from .compare import as_compared, compare, in_even_units, lined_up_with, needs_keys
from .elementwise import as_operand
from .indexing.by_mask import keep_items
from .indexing.selection import gather, spread
from .sort import each_item, require_comparable_rows, require_scalars
from .sort_keys import is_text, ordered_together


def find(x: Nested, value: Any, axis: int | None) -> Nested:
    require_comparable_rows(x, axis, "find")
    value, device = as_operand(value, x.data.dtype), x.data.device
    level, item = x.levels[-1], x.data.shape[1:]
    value = value.data if type(value) is Nested else value
    shape = getattr(value, "shape", ())
    if shape == (level.count, 1, *item):
        value = spread(transfer(value, device).reshape((level.count, *item)), level)
    elif shape not in ((), item):
        raise ValueError(
            f"find takes a scalar or one item of shape {item}, or one for each row, of shape "
            f"{(level.count, 1, *item)}; not {shape}."
        )
    data, scalar = x.data, None if item else _comparable_scalar(value, x.data)
    if scalar is None:
        matches = compare(np.equal, data, transfer(value, device) if shape else value)
        data, scalar = each_item("all", matches), np.array(True)
    return Nested(primitives.find(data, level.on(device), scalar), x.levels[:-1])


def _comparable_scalar(value: Any, like: Buffer) -> np.ndarray | None:
    """Return scalar `value` in the dtype of `like`, or None if that could change a comparison."""
    dtype, value = like.dtype, as_compared(value, like)
    if type(value) is int and dtype.kind in "iu":
        return _integer_in(value, dtype)
    if type(value) in (int, float):
        return np.array(value, dtype) if dtype.kind == "f" else None
    is_scalar = type(value) is np.ndarray and not value.ndim and dtype.kind in "biuf"
    return value if is_scalar and value.dtype == dtype else None


@by_signature
def _integer_in(value: int, dtype: DType) -> np.ndarray | None:
    return np.array(value, dtype) if np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None


def _require_the_same_rows(x: Nested, y: Nested, name: str) -> None:
    require_one_device([x.data.device, y.data.device])
    if x.shape != y.shape or x.levels[-1].count != y.levels[-1].count:
        raise ValueError(f"{name} needs a row for each row of shape {x.shape}, not {y.shape}.")
    require_equal_levels(x.levels[:-1], y.levels[:-1], name)


def searchsorted(x: Nested, values: Any, side: str, axis: int | None) -> Nested:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}.")
    require_scalars(x, axis, "searchsorted")
    level, device = x.levels[-1], x.data.device
    values = _search_key(as_operand(values, x.data.dtype), x.data)
    is_inexact = needs_keys(x.data, values.data if type(values) is Nested else values)
    if type(values) is Nested and len(values.levels) == len(x.levels):
        _require_the_same_rows(x, values, "searchsorted")
        keys, rows, levels, shape = values.data, values.levels[-1], values.levels, values.data.shape
    else:
        if type(values) is Nested:
            require_equal_levels(x.levels[:-1], values.levels[: len(x.levels) - 1], "searchsorted")
        keys = values.data if type(values) is Nested else values
        require_within_reach(device, keys.device)
        if keys.shape not in ((), (level.count,), (level.count, 1)):
            raise ValueError(
                f"values must be ragged, one value, or one for each of the {level.count} rows; "
                f"not of shape {keys.shape}."
            )
        shape, levels = keys.shape or (level.count,), x.levels[:-1]
        keys = primitives.full(shape, keys, device).reshape(level.count)
        rows = Level.uniform(level.count, 1, device)
    data, near = lined_up_with(x.data, keys) if is_inexact else (x.data, None)
    data, keys = ordered_together(data, keys if near is None else near.keys, "searchsorted")

    def search(right: bool) -> Buffer:
        return primitives.search_rows(data, level.on(device), keys, rows.on(device), right)

    found = search(side == "right")
    # A value that was rounded to its key belongs before or after all items equal to that key.
    if near is not None:
        crosses = near.below if side == "right" else near.above
        found = np.where(crosses, search(side == "left"), found)
    return Nested(found.reshape(shape), levels)


def _search_key(value: Any, like: Buffer) -> Any:
    """Convert a Python number to an array. Against floats it takes their dtype, as ``==`` does."""
    value = as_compared(value, like)
    if type(value) is np.ndarray and value.dtype.kind == like.dtype.kind == "M":
        # Months convert to days only on the host.
        return value if unit_ratio(value.dtype, like.dtype) else in_even_units(value)
    if type(value) not in (int, float):
        return value
    return np.asarray(value, like.dtype) if like.dtype.kind == "f" else _number_as_array(value)


def _number_as_array(value: float) -> np.ndarray:
    """Convert a Python number to an array.

    An int that does not fit in 64 bits becomes a float that is also outside the 64-bit range.
    """
    if type(value) is int and not -(2**63) <= value < 2**64:
        return np.array(float(value if value > 0 else min(value, -(2**63) - 2048)))
    return np.array(value)


def isin_rows(x: Nested, y: Any, axis: int | None) -> Nested:
    if type(y) is not Nested:
        raise TypeError("isin takes a row for each row. For one list of values, use numpy.isin.")
    require_scalars(x, axis, "isin")
    _require_the_same_rows(x, y, "isin")
    if needs_keys(x.data, y.data):
        data, near = lined_up_with(x.data, y.data)
        x = Nested(data, x.levels)
        y = keep_items(y, len(y.levels) - 1, ~near.inexact).apply(near.keys)
    device, ours, theirs = x.data.device, x.levels[-1], y.levels[-1]
    if not theirs.total:
        return Nested(primitives.full(x.data.shape, np.array(False), device), x.levels)
    wanted, held = ordered_together(x.data, y.data, "isin")
    offsets = theirs.on(device)
    held = primitives.sort(held, offsets, theirs.longest, False, False)
    places = primitives.search_rows(held, offsets, wanted, ours.on(device), False)
    places = places + spread(offsets[:-1], ours)
    found = gather(held, np.minimum(places, theirs.total - 1)) == wanted
    found = found & (places < spread(offsets[1:], ours))
    return Nested(found & (x.data == x.data) if is_time(x.data.dtype) else found, x.levels)


def isin(x: Nested, candidates: Any, invert: bool) -> Nested:
    data = x.data
    values = as_operand(candidates.data if type(candidates) is Nested else candidates, data.dtype)
    values = _number_as_array(values) if type(values) in (int, float) else values
    require_within_reach(data.device, values.device)
    is_inexact, flat = needs_keys(data, values), values.reshape(values.size)
    if is_inexact:
        data, near = lined_up_with(data, flat)
        flat = gather(near.keys, primitives.nonzero(~near.inexact))
    flat = transfer(flat, data.device)
    if is_time(data.dtype) or is_text(data, "isin"):
        found = primitives.isin(*ordered_together(data, flat, "isin"), False) & (data == data)
        return Nested(~found if invert else found, x.levels)
    for dtype in (data.dtype, values.dtype):
        require_arithmetic(dtype, "isin")
    return Nested(primitives.isin(data, flat, bool(invert)), x.levels)
