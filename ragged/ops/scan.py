"""Scans and softmax."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT32, FLOAT64, NAT, is_time, require_arithmetic, widened
from ..basics.layouts import Scan
from ..basics.wrapped import Wrapped
from ..core.nested import Nested
from ..primitives import Buffer, cast
from .elementwise import one_for_each_element
from .reduce import as_floats, float_dtype, masked, sum_dtype
from .resolve_axis import along
from .sort_keys import as_times, ordered


def scan(op: Scan, x: Nested, axis: int | None, backwards: bool, discount: Any = None) -> Nested:
    name = f"cum{op}"
    if is_time(x.data.dtype) and discount is None:
        return _of_times(op, x, axis, backwards)
    require_arithmetic(x.data.dtype, name)
    if axis is None and (backwards or discount is not None):
        raise ValueError(
            f"{name} needs an axis with reverse or discount: for rows, axis={len(x.levels)}."
        )
    lanes = along(x, axis, name)
    factors: Buffer | float = 0.0
    data = lanes.data
    if isinstance(discount, (Nested, Wrapped)):
        each = one_for_each_element(discount, x, "discount")
        kept = each.dtype in (FLOAT32, FLOAT64) and not isinstance(each, Wrapped)
        factors = each if kept else cast(each, widened(float_dtype(data.dtype)))
        factors = factors.reshape(data.shape)
    elif isinstance(discount, Real):
        factors = float(discount)
    elif discount is not None:
        raise TypeError(f"discount must be one real number or ragged, not {discount!r}.")
    dtype = data.dtype if op in ("min", "max") else sum_dtype(data.dtype)
    if discount is not None:
        op, dtype = "discounted", float_dtype(data.dtype)
    return lanes.per_item(primitives.scan(op, data, lanes.offsets, dtype, factors, bool(backwards)))


def _of_times(op: Scan, x: Nested, axis: int | None, backwards: bool) -> Nested:
    if op not in ("min", "max") and (op, x.data.dtype.kind) != ("sum", "m"):
        require_arithmetic(x.data.dtype, f"cum{op}")
    counts = Nested(ordered(x.data, op, op != "max"), x.levels)
    result = scan(op, counts, axis, backwards)
    data = result.data
    if op == "sum":
        data = np.where(scan("min", counts, axis, backwards).data == NAT, NAT, data)
    return Nested(as_times(data, x.data, op != "max"), result.levels)


def softmax(x: Nested, axis: int | None, log: bool, where: Any = None) -> Nested:
    name = "log_softmax" if log else "softmax"
    require_arithmetic(x.data.dtype, name)
    if axis is None and len(x.data.shape) > 1:
        raise ValueError(
            f"{name} needs an axis for shape {x.shape}: axis={len(x.levels)} to normalise along "
            "each row, or axis=-1 within each item."
        )
    lanes = along(x, -1 if axis is None else axis, name)
    data = as_floats(lanes.data)
    if where is None:
        return lanes.per_item(primitives.softmax(data, lanes.offsets, log))
    flags = lanes.flags(where)
    result = primitives.softmax(masked("max", flags, data), lanes.offsets, log)
    return lanes.per_item(np.where(flags, result, np.array(-np.inf if log else 0, data.dtype)))
